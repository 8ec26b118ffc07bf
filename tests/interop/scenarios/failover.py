"""A slave replicates its master, and serves consumers once the master is killed."""

from harness.broker import BROKER_NAME, Broker
from harness.checks import expect_equal, wait_until
from harness.clients import JavaClient
from harness.nameserver import addresses_by_id
from harness.toolchain import V5, Release
from harness.trial import Trial

_TOPIC = "replicated"
_COUNT = 200


def failover(trial: Trial, release: Release) -> None:
    server = trial.start_subject({"supportActingMaster": True, "notifyMinBrokerIdChanged": True})
    # 4.9 has no acting master, and ignores that setting: its slave serves under its own id.
    settings = {"slaveReadEnable": True, "enableSlaveActingMaster": True}
    role, shown_id, perm = ("the acting master", 0, 4) if release is V5 else ("the slave", 1, 6)

    # Both start with the topic, since a 5.x slave copies its master's only once a minute.
    master = Broker(trial.sandbox, release, [server], settings, topics=[_TOPIC])
    master.await_registration()
    slave = Broker(trial.sandbox, release, [server], settings, broker_id=1, topics=[_TOPIC])
    client = JavaClient(release)
    sent = client.produce(trial.sandbox, server, _TOPIC, _COUNT)

    with trial.check(f"a {release.version} slave finds its master and replicates"):
        slave.await_registration()
        wait_until(lambda: slave.message_count(_TOPIC) == _COUNT, "the slave has every message")

    with trial.check(f"the master is killed, and {role} serves a new consumer"):
        master.process.kill()
        wait_until(lambda: server.members(BROKER_NAME) == {1: slave.address}, "the master is gone")
        route = server.route(_TOPIC)
        expect_equal(addresses_by_id(route["brokerDatas"][0]), {shown_id: slave.address}, "route")
        expect_equal(route["queueDatas"][0]["perm"], perm, "perm")
        client.expect_to_consume(trial.sandbox, server, _TOPIC, sent)
