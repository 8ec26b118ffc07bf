"""The official admin tool."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from harness.broker import address_list
from harness.checks import expect
from harness.jvm import Settings, java_command
from harness.nameserver import NameServer
from harness.sandbox import Process, Sandbox
from harness.toolchain import Release


@dataclass(frozen=True)
class MqAdmin:
    sandbox: Sandbox
    release: Release
    servers: Sequence[NameServer]
    properties: Settings = field(default_factory=dict)
    key_and_secret: tuple[str, str] | None = None

    def run(self, command_line: str) -> str:
        """The output of a command that must succeed."""
        process = self.attempt(command_line)
        # It exits with 0 whatever happens, so a stack trace is the only sign of failure.
        expect("Exception" not in process.errors, f"{command_line}:\n{process.errors[:2000]}")
        return process.output

    def attempt(self, command_line: str) -> Process:
        words = command_line.split()
        folder = self.sandbox.folder(words[0])
        program = java_command(self.release, folder, "MqAdmin", self.properties)
        if self.key_and_secret:
            tools = "accessKey: {}\nsecretKey: {}\n".format(*self.key_and_secret)
            (folder / "conf" / "tools.yml").write_text(tools)
        process = self.sandbox.start([*program, *words, "-n", address_list(self.servers)], folder)
        process.finish()
        return process
