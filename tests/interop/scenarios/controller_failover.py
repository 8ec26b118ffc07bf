"""Three Controllers keep a broker group writable, and lose no acknowledged message."""

import time

from harness.broker import BROKER_NAME, CLUSTER
from harness.checks import expect, expect_equal, expect_in, wait_until
from harness.controller import NOT_LEADER, Ask, Controllers
from harness.mqadmin import MqAdmin
from harness.replica_pair import ReplicaPair
from harness.requests import request
from harness.toolchain import V5
from harness.trial import Trial

# Longer than any election takes, and than a broker's round of polling.
_WATCH_SECONDS = 6


def controller_failover(trial: Trial) -> None:
    controllers = Controllers.of(trial.sandbox, trial.subject, 3)
    pair = ReplicaPair(trial.sandbox, controllers)
    consumer = pair.start_consumer()
    consumer.wait_for_output("received")

    with trial.check(
        "the master is killed, the slave takes over, and the master returns as a slave"
    ):
        pair.fail_over()

    with trial.check("the Controllers' leader is killed, and then the master again"):
        leader = controllers.leader()
        leader.server.process.kill()
        pair.fail_over()
        leader.server.start()

    _use_mqadmin(trial, controllers, pair)

    master, slave = pair.master_and_slave()
    before = pair.settled_state()
    with trial.check("a leader that has lost the others elects no one"):
        leader, others = controllers.leader(), controllers.followers()
        for node in others:
            node.server.process.kill()
        wait_until(lambda: leader.group(BROKER_NAME) is None, "it gives up leading")
        master.process.kill()
        election = request(Ask.ELECT, clusterName=CLUSTER, brokerName=BROKER_NAME, brokerId=-1)
        expect_equal(leader.call(election).code, NOT_LEADER, "the reply to an election")
        time.sleep(_WATCH_SECONDS)
        expect(0 not in leader.server.members(BROKER_NAME), "a broker has become master")

    with trial.check("all three are killed and restarted, know the group, and elect the slave"):
        leader.server.process.kill()
        for server in controllers.servers:
            server.start()
        pair.await_master(slave)
        expect_equal(pair.settled_state()["masterEpoch"], before["masterEpoch"] + 1, "the epoch")

    with trial.check("mqadmin cleanBrokerMetadata forgets the dead broker"):
        admin = MqAdmin(trial.sandbox, V5, controllers.servers)
        options = f"-a {controllers.nodes[0].address} -c {CLUSTER} -bn {BROKER_NAME}"
        expect_in(
            "success", admin.run(f"cleanBrokerMetadata {options} -b {before['masterBrokerId']}")
        )
        expect_equal(pair.settled_state()["notInSyncReplicas"], [], "replicas out of sync")

    with trial.check("a consumer that ran throughout has every acknowledged message"):
        print(f"          {pair.expect_nothing_lost(consumer):,} messages")

    with trial.check("so has a new consumer, from the last master's store alone"):
        consumer.kill()
        pair.expect_nothing_lost(pair.start_consumer())


def _use_mqadmin(trial: Trial, controllers: Controllers, pair: ReplicaPair) -> None:
    admin = MqAdmin(trial.sandbox, V5, controllers.servers)
    follower = f"-a {controllers.followers()[0].address}"
    master, slave = pair.master_and_slave()

    with trial.check("mqadmin getControllerMetaData and getSyncStateSet, through a follower"):
        metadata = admin.run(f"getControllerMetaData {follower}")
        expect_in(f"#ControllerLeaderAddress\t{controllers.leader().address}", metadata)
        expect_equal(metadata.count("#Peer:"), 3, "peers")
        state = admin.run(f"getSyncStateSet {follower} -b {BROKER_NAME}")
        expect_in(f"#MasterAddr\t{master.address}", state)
        expect_in("#SyncStateSetNums\t2", state)

    with trial.check("mqadmin electMaster swaps the roles of two running brokers"):
        replicas = pair.settled_state()["inSyncReplicas"]
        slave_id = next(r["brokerId"] for r in replicas if r["brokerAddress"] == slave.address)
        elected = admin.run(f"electMaster {follower} -c {CLUSTER} -bn {BROKER_NAME} -b {slave_id}")
        expect_in(f"#BrokerMasterAddr\t{slave.address}", elected)
        pair.await_master(slave)
        pair.await_both_in_sync()
