"""Random requests to two Controllers, with every reply compared.

The walk keeps clear of the deliberate differences in docs/controller.md. It tells where those
begin from the Java Controller's own state, and has no model of its own.
"""

import time
from collections import Counter
from dataclasses import replace
from random import Random
from typing import Any

from harness.checks import expect_equal, wait_until
from harness.connection import Connection
from harness.controller import Ask, Node, put_in_order, sync_state
from harness.requests import request
from harness.wire import Frame, compact_json, quote_bare_keys

_CLUSTER = "walk"
_NAMES = ("broker-a", "broker-b")
_IDS = (1, 2, 3, 4)
_JAVA_ELECTION_SECONDS = 3
_CLOSE_SECONDS = 0.2


class ControllerWalk:
    def __init__(self, java: Node, subject: Node, rng: Random) -> None:
        self._nodes = (java, subject)
        self._rng = rng
        self._shared = self._connect()
        self._heartbeat_lines: dict[tuple[str, int], list[Connection]] = {}
        self.outcomes: Counter[tuple[int, int]] = Counter()

    def step(self) -> None:
        moves = {
            self._apply: 3,
            self._register: 1,
            self._heartbeat: 6,
            self._die: 2,
            self._elect: 3,
            self._alter: 6,
            self._clean: 1,
            self._configure: 0.3,
        }
        name = self._rng.choice(_NAMES)
        [move] = self._rng.choices(list(moves), list(moves.values()))
        move(name, self._rng.choice(_IDS), self._nodes[0].group(name))
        self.compare(request(Ask.REPLICA_INFO, brokerName=name))
        self.compare(sync_state(*_NAMES, "unknown"))

    def compare(self, frame: Frame, lines: list[Connection] | None = None) -> Frame:
        java, subject = (line.call(frame) for line in lines or self._shared)
        # Three deliberate differences, which no walk can keep clear of.
        is_master = java.fields.get("masterBrokerId", "") == frame.fields.get("brokerId")
        if frame.code == Ask.REGISTER and is_master:
            java = java.with_field("masterAddress", frame.fields["brokerAddress"])
        if frame.fields.get("designateElect") == "true":
            java = replace(java, body=quote_bare_keys(java.body.decode()).encode())
            # Waypost goes on to say which rule refused it.
            subject = replace(
                subject, remark=subject.remark and subject.remark.split(": replica")[0]
            )
        expect_equal(_visible(subject), _visible(java), f"the reply to {frame}")
        self.outcomes[frame.code, java.code] += 1
        return java

    def close(self) -> None:
        for lines in (self._shared, *self._heartbeat_lines.values()):
            for line in lines:
                line.close()

    def _connect(self) -> list[Connection]:
        return [Connection.to_port(node.port) for node in self._nodes]

    def _ask(self, code: Ask, name: str, **fields: Any) -> Frame:
        return self.compare(request(code, clusterName=_CLUSTER, brokerName=name, **fields))

    def _apply(self, name: str, broker_id: int, group: Any) -> None:
        if group:
            broker_id = min(broker_id, int(self._ask(Ask.NEXT_ID, name).fields["nextBrokerId"]))
        check_code = f"127.0.1.{broker_id}:10911;{self._rng.randrange(2)}"
        self._ask(Ask.APPLY_ID, name, appliedBrokerId=broker_id, registerCheckCode=check_code)

    def _register(self, name: str, broker_id: int, group: Any) -> None:
        if broker_id not in _replicas(group):
            return
        address = f"127.0.{self._rng.randint(1, 2)}.{broker_id}:10911"
        self._ask(Ask.REGISTER, name, brokerId=broker_id, brokerAddress=address)

    def _heartbeat(self, name: str, broker_id: int, group: Any) -> None:
        if (name, broker_id) not in self._heartbeat_lines:
            self._heartbeat_lines[name, broker_id] = self._connect()
        pick = self._rng.choice
        # No broker reports an epoch that the Controller has not issued.
        issued = min(group.get("masterEpoch", 0), 2)
        beat = request(
            Ask.HEARTBEAT,
            clusterName=_CLUSTER,
            brokerName=name,
            brokerAddr="127.0.3.1:10911",
            brokerId=pick([broker_id] * 19 + [None]),
            epoch=pick([None, min(issued, 1), min(issued, 1), issued]),
            maxOffset=pick([None, 100, 100, 200]),
            electionPriority=pick([None, 1, 2]),
            heartbeatTimeoutMills=86_400_000,
        )
        if self.compare(beat, self._heartbeat_lines[name, broker_id]).code != 0:
            self.compare(
                beat.with_field("brokerId", str(broker_id)), self._heartbeat_lines[name, broker_id]
            )

    def _die(self, name: str, broker_id: int, group: Any) -> None:
        # The death of a broker that has no id shows nowhere, so nothing could wait for it.
        if (name, broker_id) not in self._heartbeat_lines or broker_id not in _replicas(group):
            return
        for line in self._heartbeat_lines.pop((name, broker_id)):
            line.close()
        java, subject = self._nodes
        for node in self._nodes:
            _await_death(node, name, broker_id)
        if group.get("masterBrokerId") != broker_id:
            return
        wait_until(lambda: subject.group(name)["masterEpoch"] > group["masterEpoch"], "an election")
        # Java starts its election before it forgets the master, and so now and then keeps it.
        deadline = time.monotonic() + _JAVA_ELECTION_SECONDS
        while java.group(name)["masterEpoch"] == group["masterEpoch"]:
            if time.monotonic() > deadline:
                java.call(request(Ask.ELECT, clusterName=_CLUSTER, brokerName=name, brokerId=-1))

    def _elect(self, name: str, broker_id: int, group: Any) -> None:
        if group and group["masterEpoch"] == 0:
            broker_id = self._rng.choice(sorted(_replicas(group)))
            # The two differ in when they take a master that they do not hear for dead.
            self._heartbeat(name, broker_id, group)
        elif self._rng.random() < (0.25 if "masterBrokerId" in group else 0.6):
            broker_id = -1
        is_designated = broker_id != -1 and self._rng.random() < 0.5
        self._ask(Ask.ELECT, name, brokerId=broker_id, designateElect=is_designated)

    def _alter(self, name: str, broker_id: int, group: Any) -> None:
        def mostly(right: Any, wrong: Any) -> Any:
            return right if self._rng.random() < 0.9 else wrong

        master = group.get("masterBrokerId", broker_id)
        alive = [member for member, replica in _replicas(group).items() if replica["alive"]]
        members = {member for member in mostly(alive, _IDS) if self._rng.random() < 0.8}
        body = {
            "syncStateSet": sorted(mostly(members | {master}, members - {master})),
            "syncStateSetEpoch": mostly(group.get("syncStateSetEpoch", 0), 0),
        }
        fields = {
            "masterBrokerId": mostly(master, broker_id),
            "masterEpoch": mostly(group.get("masterEpoch", 0), 0),
        }
        self.compare(request(Ask.ALTER_SET, compact_json(body), brokerName=name, **fields))

    def _clean(self, name: str, broker_id: int, group: Any) -> None:
        in_sync = {replica["brokerId"] for replica in group.get("inSyncReplicas", [])}
        is_plain = in_sync - {broker_id} and broker_id != group.get("masterBrokerId")
        if is_plain and self._rng.random() < 0.6:
            ids = str(broker_id)
            self._ask(Ask.CLEAN, name, brokerControllerIdsToClean=ids, isCleanLivingBroker=False)
        else:
            reply = self._ask(Ask.CLEAN, name, isCleanLivingBroker=self._rng.random() < 0.3)
            if reply.code == 0:
                self._forget_epochs(name)

    def _forget_epochs(self, name: str) -> None:
        """The brokers of a group that was cleaned start over, as with new stores."""
        members = [broker_id for other, broker_id in self._heartbeat_lines if other == name]
        for broker_id in members:
            for line in self._heartbeat_lines.pop((name, broker_id)):
                line.close()
        if members:
            # The death of a broker that has no id shows nowhere, so nothing could wait for it.
            time.sleep(_CLOSE_SECONDS)

    def _configure(self, _name: str, broker_id: int, _: Any) -> None:
        line = ("enableElectUncleanMaster=true", "enableElectUncleanMaster=false")[broker_id % 2]
        update = self._rng.choice([line, line, "configStorePath=elsewhere"])
        self.compare(request(Ask.UPDATE_CONFIG, update.encode()))


def _await_death(node: Node, name: str, broker_id: int) -> None:
    wait_until(lambda: not _replicas(node.group(name))[broker_id]["alive"], "a broker is dead")


def _replicas(group: Any) -> dict[int, Any]:
    replicas = group.get("inSyncReplicas", []) + group.get("notInSyncReplicas", [])
    return {replica["brokerId"]: replica for replica in replicas}


def _visible(reply: Frame) -> tuple[object, ...]:
    """Bodies count byte for byte, but for the order of a 1006's entries, which Java hashes."""
    body: Any = reply.body
    if body.startswith(b'{"replicasInfoTable"'):
        body = reply.json()
        for group in body["replicasInfoTable"].values():
            put_in_order(group)
    return reply.code, reply.remark, dict(reply.fields), body
