"""Sends requests to a fresh Java server on one connection, and keeps what was said."""

import json
import time
from dataclasses import replace

from harness.checks import expect
from harness.jvm import java_command
from harness.nameserver import JavaNameServer
from harness.registration import Registration
from harness.requests import Code
from harness.sandbox import Sandbox
from harness.toolchain import Release
from harness.wire import Frame

# Nothing on the wire says when a oneway request has been carried out.
_ONEWAY_PAUSE_SECONDS = 0.5


class Tape:
    def __init__(self, sandbox: Sandbox) -> None:
        self._sandbox = sandbox
        self._server = JavaNameServer(sandbox)
        self._connection = self._server.connect()
        self._exchanges: dict[str, dict[str, str]] = {}

    def record(self, name: str, request: Frame, note: str) -> None:
        numbered = replace(request, opaque=len(self._exchanges) + 1)
        self.record_bytes(name, numbered.encode(), note, answered=not request.oneway)
        if request.code == Code.UNREGISTER_BROKER:
            self._server.await_unregistrations()

    def record_bytes(self, name: str, request: bytes, note: str, *, answered: bool = True) -> None:
        expect(name not in self._exchanges, f"two exchanges are named {name}")
        self._connection.write(request)
        if not answered:
            time.sleep(_ONEWAY_PAUSE_SECONDS)
        self._exchanges[name] = {
            "name": name,
            "note": note,
            "request_hex": request.hex(),
            "response_hex": self._connection.read().hex() if answered else "",
        }

    def retire(self, *brokers: Registration) -> None:
        """Unregisters brokers, so that the next chapter starts from an empty table."""
        for broker in brokers:
            name = f"retire_{broker.name}_{broker.id}".replace("-", "_")
            self.record(name, broker.unregister(), "104, to leave the table empty.")

    def official_bodies(self, release: Release, broker: Registration) -> tuple[bytes, bytes]:
        """The broker's body, plain and compressed, as the release's own classes write it."""
        folder = self._sandbox.folder("rewrite")
        command = java_command(release, folder, "RewriteRegistration", {})
        body_class = f"{release.protocol_package}.body.RegisterBrokerBody"
        rewriter = self._sandbox.start([*command, body_class], folder)
        plain, compressed = rewriter.finish(broker.plain_body().decode()).split()[-2:]
        return bytes.fromhex(plain), bytes.fromhex(compressed)

    def as_json_lines(self) -> str:
        lines = (json.dumps(line, separators=(",", ":")) for line in self._exchanges.values())
        return "".join(f"{line}\n" for line in lines)
