"""Java and Waypost side by side, with the same connections open to each."""

from collections import Counter, deque
from dataclasses import replace

from differential import survey
from differential.allowed import Difference
from differential.mappings import MappingCorrections
from differential.survey import Question, Survey
from differential.universe import SWITCHES, UNKNOWN
from differential.view import View, view
from harness.checks import CheckError, expect_equal, wait_until
from harness.nameserver import NameServer
from harness.registration import Registration
from harness.requests import Code, Status, request
from harness.wire import Frame

LINES = range(4)

# Queued behind a oneway request, and so answered once that has been carried out.
_EMPTY_WRITE = request(Code.DELETE_TOPIC, topic=UNKNOWN)


class _Side:
    def __init__(self, server: NameServer) -> None:
        self.server = server
        self.observer = server.connect()
        self._lines = [server.connect() for _ in LINES]

    def send(self, frame: Frame, line: int) -> Frame:
        connection = self._lines[line]
        if frame.oneway:
            connection.write(frame.encode())
        reply = connection.call(_EMPTY_WRITE if frame.oneway else frame)
        if frame.code == Code.UNREGISTER_BROKER:
            self.server.await_unregistrations()
        return reply

    def reconnect(self, line: int, leaving: list[Registration]) -> None:
        self._lines[line].close()
        self._lines[line] = self.server.connect()
        wait_until(
            lambda: not any(self.observer.call(b.query_data_version()).body for b in leaving),
            f"{type(self.server).__name__} has dropped the closed connection's leases",
        )
        self.server.await_unregistrations()


class Pair:
    def __init__(self, java: NameServer, waypost: NameServer) -> None:
        self._java, self._waypost = _Side(java), _Side(waypost)
        self.mappings = MappingCorrections()
        self.history: deque[str] = deque(maxlen=12)
        self.codes_compared = {query.code for query in survey.QUERIES.values()}
        self.differences: Counter[Difference] = Counter()

    def send(self, frame: Frame, line: int) -> None:
        """Sends a request to both, and requires the same reply."""
        self._compare_replies(frame, frame, line)

    def send_unalike(self, difference: Difference, java: Frame, waypost: Frame, line: int) -> None:
        """Sends each its own wording of one request, and requires the same reply."""
        self.differences[difference] += 1
        self._compare_replies(java, waypost, line)

    def send_to_java(self, difference: Difference, frame: Frame) -> None:
        self.differences[difference] += 1
        expect_equal(self._java.send(frame, LINES[0]).code, Status.SUCCESS, f"Java, to {frame}")

    def send_to_waypost(self, difference: Difference, frame: Frame, line: int) -> Frame:
        """For a request that must change nothing, which the next survey will check."""
        self.history.append(f"line {line}, Waypost alone: {frame}")
        self.differences[difference] += 1
        return self._waypost.send(frame, line)

    def reconnect(self, line: int, leaving: list[Registration]) -> None:
        self.history.append(f"line {line} closes")
        for side in (self._java, self._waypost):
            side.reconnect(line, leaving)

    def compare_switches(self) -> dict[str, bool]:
        """Of 319, only the switches: the rest is paths, ports and thread pools."""
        self.codes_compared.add(Code.GET_CONFIG)
        java, waypost = (_switches(side) for side in (self._java, self._waypost))
        expect_equal(waypost, java, "the settings")
        return java

    def compare_state(self) -> Survey:
        for side in (self._java, self._waypost):
            survey.ask(side.observer)
        java, waypost = survey.collect(self._java.observer), survey.collect(self._waypost.observer)
        self.mappings.note_survey(java)
        for question, answer in java.answers.items():
            expected = self._as_waypost_answers(question, answer)
            _expect_same(" of ".join(question), expected, waypost.answers[question])
        return java

    def _compare_replies(self, java: Frame, waypost: Frame, line: int) -> None:
        self.history.append(f"line {line}: {waypost}")
        self.codes_compared.add(waypost.code)
        expected = view(self._java.send(java, line))
        _expect_same("the reply", expected, view(self._waypost.send(waypost, line)))

    def _as_waypost_answers(self, question: Question, java: View) -> View:
        kind, topic = question
        if not kind.endswith("route") or java.code != Status.SUCCESS:
            return java
        expected = self.mappings.applied_to(topic, java)
        if expected is not java:
            self.differences[Difference.MAPPINGS] += 1
        if kind == "zoned route" and java.bare_keys:
            self.differences[Difference.ZONE_FORM] += 1
            expected = replace(expected, bare_keys=False)
        return expected


def _switches(side: _Side) -> dict[str, bool]:
    lines = side.observer.call(request(Code.GET_CONFIG)).body.decode().splitlines()
    settings = dict(line.split("=", 1) for line in lines)
    return {switch: settings[switch] == "true" for switch in SWITCHES}


def _expect_same(what: str, expected: View, actual: View) -> None:
    if actual != expected:
        raise CheckError(f"{what} differs\n  expected {expected}\n  Waypost  {actual}")
