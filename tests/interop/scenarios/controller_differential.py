"""One Java Controller and one of Waypost's get the same requests, and must answer alike."""

import socket
from contextlib import closing
from random import Random

from differential.controller_walk import ControllerWalk
from harness.checks import PATIENCE_SECONDS, expect_equal, expect_in
from harness.connection import Connection
from harness.controller import Ask, Controllers, Node
from harness.jvm import Settings
from harness.nameserver import JavaNameServer
from harness.requests import request
from harness.sandbox import LOOPBACK
from harness.trial import Trial
from harness.wire import decode

# Nothing may happen by the clock, one death makes one election, and made-up brokers get no notices.
# Their addresses are on loopback and refuse, so a broker whose connection closes is dead to both.
_STILL: Settings = {
    "scanInactiveMasterInterval": 86_400_000,
    "electMasterMaxRetryCount": 1,
    "notifyBrokerRoleChanged": False,
}

# Every code from 2000 to 2014 but NOT_LEADER, which a group of one never gives.
_REFUSALS = set(range(2000, 2015)) - {2007}


def controller_differential(trial: Trial) -> None:
    java, subject = (
        Controllers.of(trial.sandbox, program, 1, _STILL).leader()
        for program in (JavaNameServer, trial.subject)
    )

    with trial.check("the metadata is the same, and so is the role-change notice"):
        expect_equal(_metadata(subject), _metadata(java), "the metadata")
        with socket.create_server((LOOPBACK, trial.sandbox.port())) as broker:
            broker.settimeout(PATIENCE_SECONDS)
            expect_equal(_notice(subject, broker), _notice(java, broker), "the notice")

    steps = min(max(trial.steps, 1500), 20_000)
    with trial.check(f"{steps:,} steps from seed {trial.seed}"):
        with closing(ControllerWalk(java, subject, Random(trial.seed))) as walk:
            for _ in range(steps):
                walk.step()
        expect_equal(_REFUSALS - {code for _, code in walk.outcomes}, set(), "refusals never seen")
        print(f"          {walk.outcomes.total():,} replies compared")


def _metadata(node: Node) -> str:
    fields = node.call(request(Ask.METADATA)).fields
    return str(sorted(fields.items())).replace(node.address, "ADDRESS")


def _notice(node: Node, broker: socket.socket) -> tuple[object, ...]:
    address = f"{LOOPBACK}:{broker.getsockname()[1]}"
    group = {"clusterName": "notified", "brokerName": "notified"}
    with closing(Connection.to_port(node.port)) as line:
        line.call(request(Ask.UPDATE_CONFIG, b"notifyBrokerRoleChanged=true"))
        expect_in("notifyBrokerRoleChanged=true", line.call(request(Ask.GET_CONFIG)).body.decode())
        line.call(request(Ask.APPLY_ID, **group, appliedBrokerId=1, registerCheckCode=address))
        line.call(request(Ask.HEARTBEAT, **group, brokerAddr=address, brokerId=1))
        line.call(request(Ask.ELECT, **group, brokerId=1, designateElect=False))
        with closing(Connection(broker.accept()[0])) as call:
            notice = decode(call.read())
        line.call(request(Ask.UPDATE_CONFIG, b"notifyBrokerRoleChanged=false"))
    return notice.code, notice.oneway, dict(notice.fields), notice.body
