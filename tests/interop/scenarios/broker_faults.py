"""A broker on a far host is reset, frozen, cut off and killed, under a producer and a consumer."""

import subprocess
import time
from collections.abc import Callable

from harness.broker import BROKER_NAME, Broker
from harness.checks import expect, expect_equal, expect_in, wait_until
from harness.clients import JavaClient, messages
from harness.far_host import FAR, FarHost
from harness.jvm import Settings
from harness.nameserver import JavaNameServer, NameServer, Waypost
from harness.replica_pair import TOPIC, await_first, start_survivor
from harness.sandbox import Process
from harness.toolchain import RELEASES, V5, Release
from harness.trial import Trial

_FAR_NAME = "broker-far"
_ANY_ADDRESS: Settings = {"bindAddress": "0.0.0.0"}
_PACE: Settings = {"poll.millis": 1000, "pause.millis": 200}
_BLIP_SECONDS = 3
# Longer than a lease and a scan.
_PATIENCE_SECONDS = 150


class _Stage:
    """Two groups that register with all servers. Each server has a producer of its own."""

    def __init__(
        self, trial: Trial, release: Release, servers: list[NameServer], more: Settings
    ) -> None:
        self.servers, self.host = servers, FarHost(trial.sandbox)
        Broker(trial.sandbox, release, servers, more, topics=[TOPIC]).await_registration()
        own = {**more, "brokerName": _FAR_NAME}
        self.broker = Broker(
            trial.sandbox, release, servers, own, 0, [TOPIC], {"log.level": "INFO"}, self.host
        )
        self.seconds_until(is_routed=True)
        self.producers: list[Process] = []

    def routed(self) -> list[bool]:
        groups = (server.route(TOPIC)["brokerDatas"] for server in self.servers)
        return [any(group["brokerName"] == _FAR_NAME for group in route) for route in groups]

    def seconds_until(self, is_routed: bool) -> list[float]:
        """By server, the time from now until its route is so."""
        start, seconds = time.monotonic(), dict[int, float]()
        while len(seconds) < len(self.servers):
            elapsed = time.monotonic() - start
            expect(elapsed < _PATIENCE_SECONDS, f"the routes stay {self.routed()}")
            for index, state in enumerate(self.routed()):
                if state == is_routed:
                    seconds.setdefault(index, elapsed)
            time.sleep(0.05)
        return [seconds[index] for index in range(len(self.servers))]

    def measure(self, fault: Callable[[], list[float]]) -> list[float]:
        """Prints the seconds that `fault` gives, and the sends that failed meanwhile."""
        before = [producer.errors.count(TOPIC) for producer in self.producers]
        seconds = fault()
        for server, producer, taken, old in zip(
            self.servers, self.producers, seconds, before, strict=True
        ):
            # By then it has polled, and a send that was under way has timed out.
            await_first(producer, "sent", time.time() + 1.5)
            failed = producer.errors.count(TOPIC) - old
            print(f"          {type(server).__name__}: {taken:.2f} s, {failed} failed sends")
        return seconds

    def blip(self) -> list[float]:
        """Gives the time for which each server lacked the broker."""
        self.host.set_link(is_up=False)
        start = time.monotonic()
        for server in self.servers:
            _reset([], f"dst {FAR} and sport = :{server.port}")
            _reset(self.host.launcher, f"dport = :{server.port}")
        _reset([], f"dst {FAR} and dport = :{self.broker.port}")
        kept = [True] * len(self.servers)
        for seconds, is_up in ((_BLIP_SECONDS, False), (2 * _BLIP_SECONDS, True)):
            self.host.set_link(is_up)
            while time.monotonic() < start + seconds:
                kept = [was and now for was, now in zip(kept, self.routed(), strict=True)]
                time.sleep(0.05)
        gone = time.monotonic() - start
        back = self.seconds_until(is_routed=True)
        return [0 if stayed else gone + more for stayed, more in zip(kept, back, strict=True)]


def broker_faults(trial: Trial, release: Release, beside_java: bool = False) -> None:
    """Beside the Java server it takes minutes, and brokers register at their default period."""
    sandbox, server = (
        trial.sandbox,
        Waypost(trial.sandbox, {**_ANY_ADDRESS, "waitSecondsForService": 0}),
    )
    java: list[NameServer] = [JavaNameServer(sandbox, _ANY_ADDRESS)] if beside_java else []
    stage = _Stage(
        trial, release, [server, *java], {"registerNameServerPeriod": 30_000} if java else {}
    )
    broker = stage.broker

    def after(act: Callable[[], None], is_routed: bool) -> float:
        def fault() -> list[float]:
            act()
            return stage.seconds_until(is_routed)

        return stage.measure(fault)[0]

    with trial.check(f"asking adds no line to the log of a {release.version} broker"):
        wait_until(lambda: _connections(server.process, broker.port), "the server has dialled")
        (port,) = _connections(server.process, broker.port)
        wait_until(lambda: f":{port}" in broker.log, "the broker has logged the connection")
        time.sleep(1)
        known = len(broker.log)
        time.sleep(4)
        expect_equal(broker.complaints(known), [], "new lines")
        expect_equal(_connections(server.process, broker.port), [port], "the server's connections")

    stage.producers = [
        start_survivor(sandbox, one.address, _PACE, release=release) for one in stage.servers
    ]
    consumer = start_survivor(sandbox, server.address, _PACE, reads=True, release=release)
    for program, verb in (*((one, "sent") for one in stage.producers), (consumer, "received")):
        await_first(program, verb, time.time())

    with trial.check(f"a blip of {_BLIP_SECONDS} s resets its connections, and changes no route"):
        expect_equal(stage.measure(stage.blip)[0], 0, "seconds out of the routes")
        expect_in("lost its connection", server.process.errors)

    faults: dict[str, tuple[Callable[[], None], Callable[[], None]]] = {
        "it freezes": (broker.process.freeze, broker.process.thaw),
        "its host vanishes": (
            lambda: stage.host.set_link(False),
            lambda: stage.host.set_link(True),
        ),
    }
    for name, (begin, end) in faults.items():
        with trial.check(f"{name}, and it is hidden before its lease ends"):
            hidden = server.process.errors.count("is silent")
            after(begin, is_routed=False)
            expect_equal(server.process.errors.count("is silent"), hidden + 1, "times hidden")
        with trial.check("it returns"):
            after(end, is_routed=True)
            wait_until(lambda: "no problems" in server.problems(), "it has registered")

    with trial.check("every acknowledged message is consumed"):
        sent = messages(stage.producers[0].output, "sent")
        wait_until(lambda: sent <= messages(consumer.output, "received"), "all are received")

    with trial.check("it is killed, and gone without being hidden first"):
        hidden = server.process.errors.count("is silent")
        after(broker.process.kill, is_routed=False)
        expect_equal(server.members(_FAR_NAME), {}, "its group")
        expect_equal(server.process.errors.count("is silent"), hidden, "times hidden")


def graceful_stop(trial: Trial) -> None:
    sandbox = trial.sandbox
    settings: Settings = {"enableShutdownGracefully": True, "shutdownWaitTimeSeconds": 200}
    servers = [trial.start_subject(settings) for _ in range(2)]
    Broker(sandbox, V5, servers, topics=[TOPIC]).await_registration()
    both = ";".join(server.address for server in servers)
    pace = {**_PACE, "poll.millis": 4000}
    producers = [start_survivor(sandbox, both, pace, release=release) for release in RELEASES]
    for producer in producers:
        await_first(producer, "sent", time.time())
    # A 5.x client is the one that GO_AWAY does not move.
    newest = producers[RELEASES.index(V5)]
    stopping, other = servers if _connections(newest, servers[0].port) else servers[::-1]
    failed = [producer.errors for producer in producers]
    stopping.process.ask_to_stop()
    start = time.monotonic()

    with trial.check("running clients move to the other server, and fail no send"):
        wait_until(
            lambda: all(_connections(one, other.port) for one in producers), "they have moved"
        )
        print(f"          {time.monotonic() - start:.1f} s")
        expect_equal([producer.errors for producer in producers], failed, "failed sends")
    for release in RELEASES:
        with trial.check(f"a new {release.version} producer still gets its route from the first"):
            JavaClient(release).produce(sandbox, stopping, TOPIC, 10)
            expect(bool(stopping.members(BROKER_NAME)), "the broker has left")


def _connections(process: Process, port: int) -> list[int]:
    """The own ports of its connections to a port, on which it has had an answer."""
    command = ["ss", "-HOtnpi", "state", "established", f"dport = :{port}"]
    rows = subprocess.run(command, check=True, capture_output=True, text=True).stdout.splitlines()
    own = (row for row in rows if f"pid={process.pid}," in row and "bytes_received" in row)
    return [int(row.split()[2].rsplit(":", 1)[1]) for row in own]


def _reset(launcher: list[str], sockets: str) -> None:
    subprocess.run([*launcher, "ss", "--kill", "--tcp", sockets], check=True, capture_output=True)
