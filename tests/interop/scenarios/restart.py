"""The only NameServer is restarted while a producer is sending."""

from harness.broker import Broker
from harness.checks import expect_equal, wait_until
from harness.clients import JavaClient, messages
from harness.nameserver import Waypost
from harness.sandbox import Process
from harness.toolchain import Release
from harness.trial import Trial

_TOPIC = "stream"


def restart(trial: Trial, release: Release) -> None:
    server = trial.start_subject()
    broker = Broker(trial.sandbox, release, [server])
    broker.await_registration()
    client = JavaClient(release)

    with trial.check(f"a {release.version} producer fails no send and loses no message"):
        producer = client.start(trial.sandbox, "stream", server.address, _TOPIC)
        _await_more_sends(producer)
        wait_until(lambda: server.route(_TOPIC), "the topic exists")
        route = server.route(_TOPIC)
        server.process.stop()
        _await_more_sends(producer)
        server.start()
        if isinstance(server, Waypost):
            expect_equal(server.route(_TOPIC), route, "the first route after the start")
        wait_until(lambda: server.route(_TOPIC), "the broker has registered again")
        _await_more_sends(producer)

        acknowledged = messages(producer.finish(), "sent")
        expect_equal(broker.message_count(_TOPIC), len(acknowledged), "messages stored")
        client.expect_to_consume(trial.sandbox, server, _TOPIC, acknowledged)


def _await_more_sends(producer: Process) -> None:
    """Waits for a second's worth, in which the producer polls its route several times."""
    producer.wait_for_output("sent ", times=producer.output.count("sent ") + 50)
