"""Name servers that each run a Controller, and the requests that those answer."""

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from enum import IntEnum
from typing import Any

from harness.checks import wait_until
from harness.connection import call_once
from harness.jvm import Settings
from harness.nameserver import NameServer
from harness.requests import Status, request
from harness.sandbox import LOOPBACK, Sandbox
from harness.toolchain import waypost_binary
from harness.wire import Frame, compact_json

NOT_LEADER = 2007


class Ask(IntEnum):
    HEARTBEAT = 904
    ALTER_SET = 1001
    ELECT = 1002
    REGISTER = 1003
    REPLICA_INFO = 1004
    METADATA = 1005
    SYNC_STATE = 1006
    UPDATE_CONFIG = 1009
    GET_CONFIG = 1010
    CLEAN = 1011
    NEXT_ID = 1012
    APPLY_ID = 1013
    STATUS = 23010


def sync_state(*names: str) -> Frame:
    return request(Ask.SYNC_STATE, compact_json(names))


def put_in_order(group: Any) -> Any:
    for key in group.keys() & {"inSyncReplicas", "notInSyncReplicas"}:
        group[key].sort(key=lambda replica: replica["brokerId"])
    return group


@dataclass(frozen=True)
class Node:
    id: str
    port: int
    server: NameServer

    @property
    def address(self) -> str:
        return f"{LOOPBACK}:{self.port}"

    def call(self, frame: Frame) -> Frame:
        return call_once(self.port, frame)

    def group(self, name: str) -> Any:
        """What this node says of a broker group, or None if it is down or does not lead."""
        with suppress(ConnectionError):
            reply = self.call(sync_state(name))
            if reply.code == Status.SUCCESS:
                return put_in_order(reply.json()["replicasInfoTable"].get(name, {}))
        return None


class Controllers:
    """The places of a group's nodes. `start` fills one, with either program."""

    def __init__(self, sandbox: Sandbox, size: int, hosts: Mapping[str, str] | None = None) -> None:
        self._sandbox = sandbox
        self._ports = {f"n{index}": sandbox.port() for index in range(size)}
        self._nodes: dict[str, Node] = {}
        self.ids = list(self._ports)
        self._hosts = hosts or {}
        self.addresses = ";".join(map(self.address, self.ids))
        self.peers = ";".join(f"{node_id}-{self.address(node_id)}" for node_id in self.ids)

    def jraft_settings(self, node_id: str) -> Settings:
        """The same places under jRaft's keys. Each node's own port for Raft is the next one."""
        names = {key: f"{LOOPBACK}:{port + 1}" for key, port in self._ports.items()}
        return {
            "controllerType": "jRaft",
            "jRaftGroupId": "interop",
            "jRaftServerId": names[node_id],
            "jRaftInitConf": ",".join(names.values()),
            "jRaftControllerRPCAddr": self.addresses.replace(";", ","),
        }

    def address(self, node_id: str) -> str:
        return f"{self._hosts.get(node_id, LOOPBACK)}:{self._ports[node_id]}"

    @classmethod
    def of(
        cls,
        sandbox: Sandbox,
        program: type[NameServer],
        size: int,
        settings: Settings | None = None,
    ) -> "Controllers":
        controllers = cls(sandbox, size)
        for node_id in controllers.ids:
            controllers.start(node_id, program, settings)
        controllers.leader()
        return controllers

    @property
    def nodes(self) -> Sequence[Node]:
        return list(self._nodes.values())

    @property
    def servers(self) -> Sequence[NameServer]:
        return [node.server for node in self.nodes]

    def start(
        self, node_id: str, program: type[NameServer], settings: Settings | None = None
    ) -> None:
        """A node that replaces another takes over its name server's port too."""
        own: Settings = {
            "enableControllerInNamesrv": True,
            "controllerDLegerGroup": "interop",
            "controllerDLegerPeers": self.peers,
            "controllerDLegerSelfId": node_id,
            "controllerStorePath": "controller",
            "mappedFileSize": 1 << 20,
        }
        former = self._nodes.get(node_id)
        port: Settings = {"listenPort": former.server.port} if former else {}
        server = program(self._sandbox, {**own, **port, **(settings or {})})
        if former:
            server.port, server.address = former.server.port, former.server.address
        server.process.wait_for_output(server.controller_boot_line)
        self._nodes[node_id] = Node(node_id, self._ports[node_id], server)

    def leader(self) -> Node:
        """Waits for one that serves."""
        found: list[Node] = []

        def search() -> bool:
            found.extend(node for node in self.nodes if node.group("any") is not None)
            return bool(found)

        wait_until(search, "a Controller leads")
        return found[0]

    def command(self, *words: str) -> str:
        """Runs `waypost controller`, which must succeed."""
        command = [str(waypost_binary()), "controller", *words, "-a", self.addresses]
        return self._sandbox.start(command, self._sandbox.folder("command")).finish()

    def status(self) -> Any:
        """As Waypost's leader has it."""
        return json.loads(self.leader().call(request(Ask.STATUS)).body)

    def await_voters(self) -> None:
        def are_well() -> bool:
            nodes = self.status()["nodes"]
            return [node["id"] for node in nodes if not node["problem"]] == self.ids

        wait_until(are_well, "every node is in reach and votes")

    def followers(self) -> list[Node]:
        leader = self.leader()
        return [node for node in self.nodes if node is not leader]
