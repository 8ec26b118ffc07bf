"""Two Waypost servers under real brokers: rolling restart, address server and held drain."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from threading import Event
from typing import Any

from harness.broker import BROKER_NAME, CLUSTER, Broker, address_list
from harness.checks import expect, expect_equal, wait_until
from harness.clients import JavaClient, messages
from harness.mqadmin import MqAdmin
from harness.nameserver import NameServer, Waypost
from harness.sandbox import LOOPBACK
from harness.toolchain import V5
from harness.trial import Trial
from harness.web import fetch

_TOPIC = "orders"
_OTHER_GROUP = "broker-b"
_READ_ONLY, _READ_WRITE = 4, 6


def operations(trial: Trial) -> None:
    sandbox = trial.sandbox
    address_file = sandbox.folder("address-server") / "servers"
    address_file.write_text(f"{LOOPBACK}:1")
    ports = [sandbox.port(), sandbox.port()]
    settings = {"addressServerFile": str(address_file), "holdWipedWritePerm": "true"}
    settings["waitSecondsForService"] = "10"
    servers = [Waypost(sandbox, settings, {"httpListenAddress": f"{LOOPBACK}:{p}"}) for p in ports]
    address_file.write_text("".join(f"{server.address}\n" for server in servers))

    for name, broker_id in ((BROKER_NAME, 0), (BROKER_NAME, 1), (_OTHER_GROUP, 0)):
        broker = Broker(sandbox, V5, servers, {"brokerName": name}, broker_id, [_TOPIC])
        broker.process.wait_for_output("boot success")
    for port in ports:
        _await_registrations(port)
    whole = servers[0].route(_TOPIC)

    with trial.check("a producer with no name server address finds Waypost through its HTTP port"):
        client = JavaClient(V5, {"rocketmq.namesrv.domain": f"{LOOPBACK}:{ports[0]}"})
        sent = messages(client.start(sandbox, "produce", "", _TOPIC, "10").finish(), "sent")
        expect_equal(len(sent), 10, "messages acknowledged")

    with trial.check("a server with no peers restarts with no missing or partial route"):
        with _looking_up(servers, whole) as wrong:
            servers[0].restart({})
            _await_registrations(ports[0])
        expect_equal(wrong[:3], [], "wrong answers")

    with trial.check("a rolling restart with warm starts gives no missing or partial route"):
        wait_until(
            lambda: all(fetch(port, "/readyz")[0] == 200 for port in ports), "both are ready"
        )
        with _looking_up(servers, whole) as wrong:
            for server, port in zip(servers, ports, strict=True):
                server.restart({"warmStartPeers": address_list(servers)})
                expect_equal(fetch(port, "/readyz"), (200, "ok\n"), "readiness")
            for port in ports:
                _await_registrations(port)
        expect_equal(wrong[:3], [], "wrong answers")

    with trial.check("a topic that is created just after a rolling restart has a route at once"):
        for server in servers:
            server.restart({})
        MqAdmin(sandbox, V5, servers).run(f"updateTopic -c {CLUSTER} -t fresh")
        wait_until(lambda: all(len(_perms(s, "fresh")) == 2 for s in servers), "the topic exists")
        refusals = [server.process.errors.count("refused a registration") for server in servers]
        expect_equal(refusals, [0, 0], "refusals")

    with trial.check("a drain holds through a new topic and a restart, until addWritePerm"):
        mqadmin = MqAdmin(sandbox, V5, servers)
        mqadmin.run(f"wipeWritePerm -b {BROKER_NAME}")
        servers[0].restart({})
        mqadmin.run(f"updateTopic -c {CLUSTER} -t later")
        drained = {BROKER_NAME: _READ_ONLY, _OTHER_GROUP: _READ_WRITE}
        wait_until(lambda: all(len(_perms(s, "later")) == 2 for s in servers), "the topic exists")
        expect_equal([_perms(server, "later") for server in servers], [drained] * 2, "perms")
        mqadmin.run(f"addWritePerm -b {BROKER_NAME}")
        expect_equal({_perms(s, "later")[BROKER_NAME] for s in servers}, {_READ_WRITE}, "perm")


def _await_registrations(http_port: int) -> None:
    """Only the journal tells a broker that has registered from one that is lent."""
    wait_until(
        lambda: fetch(http_port, "/api/v1/changes")[1].count('"kind":"joined"') >= 3,
        "three brokers have registered",
    )


def _perms(server: NameServer, topic: str) -> dict[str, int]:
    route = server.route(topic) or {"queueDatas": []}
    return {entry["brokerName"]: entry["perm"] for entry in route["queueDatas"]}


@contextmanager
def _looking_up(servers: Sequence[NameServer], expected: Any) -> Iterator[list[Any]]:
    """Collects every unexpected answer. As a client does, it passes over a server that is down."""
    wrong: list[Any] = []
    done = Event()

    def look_up(server: NameServer) -> int:
        answers = 0
        while not done.wait(0.002):
            with suppress(ConnectionError):
                route = server.route(_TOPIC)
                answers += 1
                if route != expected:
                    wrong.append(route)
        return answers

    with ThreadPoolExecutor(len(servers)) as pool:
        counts = pool.map(look_up, servers)
        try:
            yield wrong
        finally:
            done.set()
        expect(all(counts), "a server never answered")
