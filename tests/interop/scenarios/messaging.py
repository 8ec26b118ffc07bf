"""A real broker registers, and every official client finds it and exchanges messages."""

from harness.broker import BROKER_NAME, Broker
from harness.checks import expect_equal, wait_until
from harness.clients import Client, GoClient, JavaClient
from harness.jvm import STOCK_TLS, Settings
from harness.toolchain import RELEASES, Release
from harness.trial import Trial

_TRANSPORTS: dict[str, Settings] = {
    "JSON headers": {},
    "binary headers": {"rocketmq.serialize.type": "ROCKETMQ"},
    "TLS": {"tls.enable": True},
}

_CLIENTS: dict[str, Client] = {
    **{
        f"Java {release.version} with {transport}": JavaClient(release, properties)
        for release in RELEASES
        for transport, properties in _TRANSPORTS.items()
    },
    "Go": GoClient(),
}


def messaging(trial: Trial, release: Release) -> None:
    server = trial.start_subject(properties=STOCK_TLS)
    broker = Broker(trial.sandbox, release, [server], properties=STOCK_TLS)
    broker.await_registration()

    with trial.check(f"a {release.version} broker creates a topic through TBW102"):
        expect_equal(server.route("created"), None, "the route beforehand")
        JavaClient(release).produce(trial.sandbox, server, "created", 1)
        wait_until(lambda: server.route("created"), "the topic has a route")
        queues = server.route("created")["queueDatas"]
        sizes = [(entry["brokerName"], entry["writeQueueNums"]) for entry in queues]
        expect_equal(sizes, [(BROKER_NAME, 4)], "its queues")

    for number, (name, client) in enumerate(_CLIENTS.items()):
        with trial.check(f"{name} exchanges 1,000 messages"):
            client.exchange(trial.sandbox, server, f"topic{number}", 1000)

    with trial.check("a broker that shuts down leaves no route"):
        broker.process.ask_to_stop()
        wait_until(lambda: server.route("created") is None, "the route is gone")
        expect_equal(server.members(BROKER_NAME), {}, "the group")
