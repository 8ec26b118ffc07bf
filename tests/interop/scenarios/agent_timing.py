"""Stock clients on the Java NameServer beside clients with the agent on Waypost, and what many
agents cost the server."""

import resource
import time
from dataclasses import replace
from pathlib import Path
from statistics import median

from harness.agent import STOCK_POLL, await_queues, client_report, start_java
from harness.broker import Broker
from harness.checks import expect, expect_equal, wait_until
from harness.connection import Connection
from harness.far_host import FarHost
from harness.jvm import Settings
from harness.nameserver import JavaNameServer, NameServer, Waypost
from harness.registration import Queues, Registration
from harness.replica_pair import TOPIC, await_first
from harness.requests import request, route
from harness.sandbox import LOOPBACK
from harness.toolchain import RELEASES, V5
from harness.trial import Trial
from harness.wire import decode
from scenarios.agent import join

_POLL_SECONDS = 30
_ROUNDS = 15
_CLIENTS, _TOPICS_OF_CLIENT, _TOPICS, _GROUPS = 10_000, 20, 2000, 4
_WATCH_ROUTES = 22111


def route_timing(trial: Trial) -> None:
    sandbox, server, java = trial.sandbox, Waypost(trial.sandbox), JavaNameServer(trial.sandbox)
    join(server, "a")
    join(java, "a")
    stock = start_java(sandbox, V5, ["Queues", java.address, "1"], STOCK_POLL, has_agent=False)
    agents = {
        release: start_java(sandbox, release, ["Queues", server.address, "1"], STOCK_POLL)
        for release in RELEASES
    }
    for producer in (stock, *agents.values()):
        await_queues(producer, ["a"])
    wait_until(lambda: client_report(server)["watches"] == len(agents), "all watch")

    with trial.check("a group joins and leaves, and the producer's queues show it"):
        millis: dict[str, list[float]] = {release.version: [] for release in RELEASES}
        stock_since = time.time()
        join(java, "b")
        for _ in range(_ROUNDS):
            time.sleep(1)
            passing = join(server, "b")
            time.sleep(1)
            since = time.time()
            passing.close()
            time.sleep(0.1)
            for release, producer in agents.items():
                millis[release.version].append(1000 * (await_queues(producer, ["a"]) - since))
        stock_seconds = await_queues(stock, ["a", "b"]) - stock_since
        print(f"          stock, one change: {stock_seconds:.1f} s")
        for version, samples in millis.items():
            print(
                f"          agent, {version}: {median(samples):.1f} ms, at most {max(samples):.1f}"
            )
            expect(0 < median(samples) < 1000 * stock_seconds, f"{samples}")


def vanish_timing(trial: Trial) -> None:
    sandbox, host = trial.sandbox, FarHost(trial.sandbox)
    anywhere: Settings = {"bindAddress": "0.0.0.0"}
    servers = {"agent": Waypost(sandbox, anywhere), "stock": JavaNameServer(sandbox, anywhere)}
    both = list(servers.values())
    Broker(sandbox, V5, both, topics=[TOPIC])
    Broker(sandbox, V5, both, {"brokerName": "broker-far"}, topics=[TOPIC], host=host)

    def groups(server: NameServer) -> int:
        return len((server.route(TOPIC) or {"brokerDatas": []})["brokerDatas"])

    wait_until(lambda: all(groups(server) == 2 for server in both), "both have registered")
    pace = {**STOCK_POLL, "pause.millis": 100}
    producers = {
        side: start_java(sandbox, V5, ["Survivor", server.address, TOPIC], pace, side == "agent")
        for side, server in servers.items()
    }
    for producer in producers.values():
        await_first(producer, "sent", time.time() + 3)

    with trial.check("a broker's host vanishes, and the agent ends the failures sooner"):
        since, last = time.time(), {}
        host.set_link(is_up=False)
        time.sleep(100)  # A lease lasts 120 s.
        wait_until(lambda: groups(servers["stock"]) == 1, "the Java server has dropped it")
        time.sleep(_POLL_SECONDS + 5)
        for side, producer in producers.items():
            lines = (line for line in producer.errors.splitlines() if line.startswith(TOPIC))
            ends = [end for line in lines if (end := int(line.split()[-1]) / 1000 - since) > 0]
            last[side] = max(ends)
            print(f"          {side}: {len(ends)} failed sends, the last after {last[side]:.1f} s")
        expect(last["agent"] < last["stock"], f"{last}")


class _IdleClient:
    """Sends what a Java client and its agent send, each on its own connection."""

    def __init__(self, server: NameServer, number: int, polling: Connection) -> None:
        first = number * _TOPICS_OF_CLIENT
        self.topics = [_topic((first + offset) % _TOPICS) for offset in range(_TOPICS_OF_CLIENT)]
        self._server, self._polling = server, polling
        self._polling.call(route(self.topics[0]))
        self.watching: Connection | None = None

    def start_watching(self) -> None:
        self.watching = self._server.connect()
        unknown = "".join(f"- {topic}\n" for topic in self.topics).encode()
        self._digests = self.watching.call(request(_WATCH_ROUTES, unknown)).body

    def park(self, hold_seconds: float) -> int:
        assert self.watching
        frame = request(_WATCH_ROUTES, self._digests, holdMillis=int(1000 * hold_seconds)).encode()
        self.watching.write(frame)
        return len(frame)

    def take_turn(self, lookups: dict[str, bytes]) -> int:
        """What it does once in a poll interval. Gives the bytes in both directions."""
        traffic = 0
        for topic in self.topics:
            self._polling.write(lookups[topic])
            traffic += len(lookups[topic]) + len(self._polling.read())
        if self.watching:
            reply = self.watching.read()
            expect_equal((decode(reply).code, decode(reply).body), (0, b""), "an idle watch's end")
            traffic += len(reply) + self.park(2 * _POLL_SECONDS)
        return traffic


def _topic(number: int) -> str:
    return f"order-events-{number:08}"


def agent_load(trial: Trial) -> None:
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    expect(most >= 2 * _CLIENTS, "this needs 20,000 file descriptors; raise ulimit -Hn")
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    server = Waypost(trial.sandbox, {"serverChannelMaxIdleTimeSeconds": 600})
    table = {_topic(number): Queues() for number in range(_TOPICS)}
    brokers = [server.connect() for _ in range(_GROUPS)]
    for number, broker in enumerate(brokers):
        group = Registration("main", f"broker-{number}", f"{LOOPBACK}:{number + 1}", topics=table)
        broker.call(replace(group, timeout_millis=600_000).register())
    lookups = {topic: route(topic).encode() for topic in table}
    # Two clients share a connection for their polls, to stay within a common limit on open files.
    lines = [server.connect() for _ in range(_CLIENTS // 2)]
    clients = [_IdleClient(server, number, line) for number, line in enumerate(2 * lines)]
    slots = [_POLL_SECONDS * number / _CLIENTS for number in range(_CLIENTS)]

    def cpu_seconds() -> float:
        threads = Path(f"/proc/{server.process.pid}/task").iterdir()
        return sum(int((one / "schedstat").read_text().split()[0]) for one in threads) / 1e9

    def one_interval(name: str, start: float) -> tuple[float, int]:
        cpu, traffic = cpu_seconds(), 0
        for client, slot in zip(clients, slots, strict=True):
            time.sleep(max(0, start + slot - time.monotonic()))
            traffic += client.take_turn(lookups)
        cpu, seconds = cpu_seconds() - cpu, time.monotonic() - start
        rate = f"{8e-6 * traffic / seconds:.1f} Mbit/s"
        print(
            f"          {name}: {100 * cpu / seconds:.2f} % of a core, {rate}, in {seconds:.1f} s"
        )
        return cpu, traffic

    with trial.check(f"{_CLIENTS} idle clients with {_TOPICS_OF_CLIENT} topics each all watch"):
        alone = one_interval("the poll alone", time.monotonic())
        for client in clients:
            client.start_watching()
        # Each watch ends shortly before its client's turn, and is renewed in it.
        start = time.monotonic() + 1.5
        for client, slot in zip(clients, slots, strict=True):
            client.park(max(0, start + slot - 0.3 - time.monotonic()))
        time.sleep(max(0, start - 0.3 - time.monotonic()))
        both = one_interval("with the agent", start)
        print(f"          {both[0] / alone[0]:.2f} x CPU, {both[1] / alone[1]:.2f} x traffic")
        expect_equal(client_report(server)["watches"], _CLIENTS, "parked watches")

    with trial.check("a group dies, and each is told of all its topics"):
        since = time.monotonic()
        brokers[0].close()
        replies = [client.watching.read() for client in clients if client.watching]
        print(f"          {1000 * (time.monotonic() - since):.0f} ms until the last has read it")
        told = [decode(reply).body.decode().split()[1::2] for reply in replies]
        expect(told == [client.topics for client in clients], "some were told otherwise")
