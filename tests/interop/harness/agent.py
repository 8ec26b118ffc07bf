"""Java programs with Waypost's agent, and a driver that shows a producer's queues."""

import json
import subprocess
import zipfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from harness.checks import wait_until
from harness.jvm import Settings, java_command
from harness.nameserver import NameServer
from harness.sandbox import Process, Sandbox
from harness.toolchain import AGENT, SPRING, SPRING_LOADER, JavaProgram, Release, waypost_binary

STOCK_POLL: Settings = {"poll.millis": 30_000, "heartbeat.millis": 30_000}
# Longer than any wait, so that only the agent can bring a change.
NO_POLL: Settings = {**STOCK_POLL, "poll.millis": 3_600_000}


def with_agent(command: Sequence[str]) -> list[str]:
    at = command.index("-cp")
    return [*command[:at], f"-javaagent:{AGENT}", *command[at:]]


def start_java(
    sandbox: Sandbox,
    release: Release | JavaProgram,
    words: Sequence[str],
    properties: Settings,
    has_agent: bool = True,
) -> Process:
    """`words` are a driver's name and its arguments."""
    folder = sandbox.folder(words[0])
    command = java_command(release, folder, words[0], properties)
    return sandbox.start([*(with_agent(command) if has_agent else command), *words[1:]], folder)


def start_spring_jar(sandbox: Sandbox, servers: str, topic: str) -> Process:
    """A producer in a Spring Boot jar, whose libraries only Spring's own class loader sees."""
    folder = sandbox.folder("spring")
    with zipfile.ZipFile(folder / "app.jar", "w") as jar:
        with zipfile.ZipFile(next(_jars(SPRING_LOADER).glob("*.jar"))) as loader:
            for name in (name for name in loader.namelist() if name.startswith("org/")):
                jar.writestr(name, loader.read(name))
        launcher = "org.springframework.boot.loader.JarLauncher"
        jar.writestr("META-INF/MANIFEST.MF", f"Main-Class: {launcher}\nStart-Class: Sender\n")
        for part, files in (("classes", SPRING.drivers), ("lib", _jars(SPRING))):
            jar.mkdir(f"BOOT-INF/{part}")
            for file in files.iterdir():
                jar.write(file, f"BOOT-INF/{part}/{file.name}")
    command = with_agent(java_command(SPRING, folder, "", {}))
    flags = command[: command.index("-cp")]
    return sandbox.start([*flags, "-jar", "app.jar", servers, topic], folder)


def _jars(program: JavaProgram) -> Path:
    return Path(program.classpath).parent


def await_queues(producer: Process, groups: Sequence[str]) -> float:
    """When the driver `Queues` saw all its topics come to be on these groups."""

    def latest() -> list[str]:
        lines = [line.split() for line in producer.output.split("\n")[:-1]]
        return next((words for words in reversed(lines) if words[:1] == ["queues"]), [])

    wait_until(lambda: latest()[2:] == list(groups), f"{producer.name} has queues on {groups}")
    return int(latest()[1]) / 1e6


def agent_lines(program: Process) -> list[str]:
    return [line for line in program.errors.splitlines() if line.startswith("waypost-agent: ")]


def waypost(*words: str) -> subprocess.CompletedProcess[str]:
    return subprocess.run([waypost_binary(), *words], capture_output=True, text=True, timeout=300)


def client_report(server: NameServer) -> Any:
    """Of loopback, the only address."""
    (answer,) = json.loads(waypost("clients", "--json", "-n", server.address).stdout)
    return answer["result"]["addresses"][0]
