"""A NameServer under test: the official one, or Waypost."""

import shutil
import subprocess
from abc import ABC, abstractmethod
from contextlib import closing
from typing import Any

from harness.checks import wait_until
from harness.connection import Connection, call_once
from harness.jvm import NO_TLS, Settings, java_command, properties_text, property_flags
from harness.registration import Registration
from harness.requests import Status, member_group, route
from harness.sandbox import LOOPBACK, Process, Sandbox
from harness.toolchain import REPOSITORY, V5, waypost_binary
from harness.wire import Frame

_CONFIG_FILE = "namesrv.properties"
_KV_FILE = "kvConfig.json"
_CONTROLLER_BOOT_LINE = "The Controller Server boot success. serializeType=JSON"


class NameServer(ABC):
    """`settings` go in the -c file and `properties` are given with -D. Starts at once."""

    process: Process
    boot_line = "The Name Server boot success. serializeType="
    controller_boot_line = "The ControllerManager boot success. serializeType=JSON"

    def __init__(
        self, sandbox: Sandbox, settings: Settings | None = None, properties: Settings | None = None
    ) -> None:
        self._sandbox = sandbox
        self._properties = properties or {}
        self._folder = sandbox.folder(type(self).__name__)
        self.port = sandbox.port()
        self.address = f"{LOOPBACK}:{self.port}"
        self.kv_file = self._folder / _KV_FILE
        # Paths are relative so that 319, which shows them, says nothing about this machine.
        own: Settings = {"bindAddress": LOOPBACK, "listenPort": self.port, "kvConfigPath": _KV_FILE}
        (self._folder / _CONFIG_FILE).write_text(properties_text({**own, **(settings or {})}))
        self.start()

    @abstractmethod
    def _program(self) -> list[str]: ...

    def start(self) -> None:
        self.process = self._sandbox.start([*self._program(), "-c", _CONFIG_FILE], self._folder)
        self.process.wait_for_output(self.boot_line)

    def restart(self, properties: Settings) -> None:
        """Stops the server, and starts it with these -D settings added."""
        self.process.stop()
        self._properties = {**self._properties, **properties}
        self.start()

    def connect(self) -> Connection:
        """A connection that stays open until it is closed, or the scenario ends."""
        return self._sandbox.cleanup.enter_context(closing(Connection.to_port(self.port)))

    def call(self, frame: Frame) -> Frame:
        return call_once(self.port, frame)

    def route(self, topic: str) -> Any:
        """The topic's route, or None if it has none."""
        reply = self.call(route(topic))
        return None if reply.code == Status.TOPIC_NOT_EXIST else reply.json()

    def members(self, broker_name: str) -> dict[int, str]:
        return _members(self.call(member_group(broker_name)))

    def await_unregistrations(self) -> None:
        """Java answers a 104 before it acts. Its queue is in order, so send a marker through."""
        marker = Registration("marker", "marker", f"{LOOPBACK}:1")
        with closing(Connection.to_port(self.port)) as connection:
            connection.call(marker.register())
            connection.call(marker.unregister())
            query = member_group(marker.name)
            wait_until(lambda: not _members(connection.call(query)), "the marker is unregistered")


class JavaNameServer(NameServer):
    def _program(self) -> list[str]:
        main = "org.apache.rocketmq.namesrv.NamesrvStartup"
        return java_command(V5, self._folder, main, {**NO_TLS, **self._properties})


class Waypost(NameServer):
    def _program(self) -> list[str]:
        return [str(waypost_binary()), *property_flags(self._properties)]

    def problems(self) -> str:
        """What `waypost status` prints."""
        command = [str(waypost_binary()), "status", "-n", self.address]
        return subprocess.run(command, capture_output=True, text=True).stdout


class JavaMqController(NameServer):
    boot_line = controller_boot_line = _CONTROLLER_BOOT_LINE

    def _program(self) -> list[str]:
        main = "org.apache.rocketmq.controller.ControllerStartup"
        return java_command(V5, self._folder, main, {**NO_TLS, **self._properties})


class WaypostMqController(NameServer):
    boot_line = controller_boot_line = _CONTROLLER_BOOT_LINE

    def _program(self) -> list[str]:
        shutil.copy(REPOSITORY / "dist" / "mqcontroller", self._folder)
        if not (self._folder / "waypost").exists():
            (self._folder / "waypost").symlink_to(waypost_binary())
        return ["./mqcontroller", *property_flags(self._properties)]


def addresses_by_id(group: Any) -> dict[int, str]:
    return {int(broker_id): address for broker_id, address in group["brokerAddrs"].items()}


def _members(reply: Frame) -> dict[int, str]:
    return addresses_by_id(reply.json()["brokerMemberGroup"])
