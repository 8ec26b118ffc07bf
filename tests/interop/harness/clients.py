"""The official producers and consumers, behind one interface."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from harness.checks import expect_equal, wait_until
from harness.jvm import Settings, java_command
from harness.nameserver import NameServer
from harness.sandbox import Process, Sandbox
from harness.toolchain import GO_CLIENT, Release


class Client(ABC):
    @abstractmethod
    def _program(self, folder: Path) -> list[str]: ...

    def start(self, sandbox: Sandbox, action: str, *arguments: str) -> Process:
        folder = sandbox.folder(action)
        return sandbox.start([*self._program(folder), action, *arguments], folder)

    def produce(self, sandbox: Sandbox, server: NameServer, topic: str, count: int) -> set[str]:
        producer = self.start(sandbox, "produce", server.address, topic, str(count))
        sent = messages(producer.finish(), "sent")
        expect_equal(len(sent), count, "messages acknowledged")
        return sent

    def expect_to_consume(
        self, sandbox: Sandbox, server: NameServer, topic: str, sent: set[str]
    ) -> None:
        wait_until(lambda: server.route(topic), f"{topic} has a route")
        consumer = self.start(sandbox, "consume", server.address, topic, str(len(sent)))
        expect_equal(messages(consumer.finish(), "received"), sent, "messages received")

    def exchange(self, sandbox: Sandbox, server: NameServer, topic: str, count: int) -> None:
        self.expect_to_consume(sandbox, server, topic, self.produce(sandbox, server, topic, count))


@dataclass(frozen=True)
class JavaClient(Client):
    release: Release
    properties: Settings = field(default_factory=dict)
    launcher: Sequence[str] = ()

    def _program(self, folder: Path) -> list[str]:
        prompt_rebalance = {"rocketmq.client.rebalance.waitInterval": 500}
        properties = {**prompt_rebalance, **self.properties}
        return [*self.launcher, *java_command(self.release, folder, "Client", properties)]


class GoClient(Client):
    def _program(self, folder: Path) -> list[str]:
        return [str(GO_CLIENT)]


def messages(output: str, verb: str) -> set[str]:
    """The bodies that a driver says it has `sent` or `received`."""
    return {line.split()[1] for line in output.splitlines() if line.startswith(f"{verb} ")}
