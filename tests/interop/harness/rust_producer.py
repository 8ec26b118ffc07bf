"""Waypost's own producer, as `examples/produce.rs` drives it."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from harness.checks import expect_equal, wait_until
from harness.clients import JavaClient
from harness.jvm import Settings, properties_text
from harness.nameserver import NameServer
from harness.sandbox import Sandbox
from harness.toolchain import RUST_PRODUCER, Release


@dataclass(frozen=True)
class Receipt:
    message_id: str
    broker_name: str


class RustProducer:
    """Sends numbered messages to one topic. Starts at once."""

    def __init__(
        self,
        sandbox: Sandbox,
        server: NameServer,
        topic: str,
        properties: Settings | None = None,
        environment: Mapping[str, str] | None = None,
    ) -> None:
        self._sandbox, self._server, self._topic = sandbox, server, topic
        self._count = 0
        variables = properties_text({"NAMESRV_ADDR": server.address, **(environment or {})})
        arguments = properties_text({"tls.config.file": "tls.properties", **(properties or {})})
        command = ["env", *variables.split(), str(RUST_PRODUCER), topic, *arguments.split()]
        self.process = sandbox.start(command, sandbox.folder("rust-producer"))

    def send(self, count: int) -> None:
        """Hands over more messages, without waiting for them to be sent."""
        numbers = range(self._count + 1, self._count + count + 1)
        self.process.type("".join(f"{_body(number)}\n" for number in numbers))
        self._count += count

    def await_receipts(self, count: int) -> None:
        self.process.wait_for_output("\n", count)

    def finish(self) -> list[Receipt]:
        receipts = [Receipt(*line.split()[:2]) for line in self.process.finish().splitlines()]
        expect_equal(len(receipts), self._count, "messages acknowledged")
        return receipts

    def expect_consumed_intact(self, release: Release, receipts: Iterable[Receipt]) -> None:
        server, topic = self._server, self._topic
        wait_until(lambda: server.route(topic), f"{topic} has a route")
        java = JavaClient(release)
        output = java.start(
            self._sandbox, "consume", server.address, topic, str(self._count)
        ).finish()
        received = {line for line in output.splitlines() if line.startswith("details ")}
        sent = {
            f"details {_body(number)} id={receipt.message_id} tags=line"
            f" keys={topic} line-{number} number={number}"
            for number, receipt in enumerate(receipts, 1)
        }
        expect_equal(sorted(sent ^ received)[:4], [], "messages that were lost or altered")


def _body(number: int) -> str:
    return f"message-{number}"
