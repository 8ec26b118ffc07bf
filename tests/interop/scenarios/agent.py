"""The agent under real clients that never poll, with made-up brokers."""

import os
import socket
import subprocess
import time
from contextlib import closing
from dataclasses import replace

from harness.agent import NO_POLL, agent_lines, await_queues, client_report, start_java
from harness.checks import PATIENCE_SECONDS, expect, expect_in, wait_until
from harness.connection import Connection
from harness.jvm import Settings, java_command
from harness.nameserver import JavaNameServer, NameServer, Waypost
from harness.registration import Queues, Registration
from harness.sandbox import LOOPBACK, Process
from harness.toolchain import AGENT, RELEASES, V4, V5, Release
from harness.trial import Trial
from scenarios.tls import make_certificate

_TOPICS = 1000
_STORM_CHANGES = 400

_UNKNOWN_CLIENT = """package shaded.client.impl.consumer;
public class RebalanceService {
    public static void main(String[] args) throws Exception { System.in.read(); }
}"""


def join(server: NameServer, name: str, topics: int = 2, zone: str | None = None) -> Connection:
    """A group with the topics of the driver `Queues`, until the result is closed."""
    table = {f"t{number}": Queues() for number in range(topics)}
    connection = server.connect()
    group = Registration("main", name, _address(name), topics=table, zone=zone)
    connection.call(replace(group, timeout_millis=3_600_000).register())
    return connection


def _address(name: str) -> str:
    """Nothing listens there."""
    return f"{LOOPBACK}:{ord(name)}"


def agent(trial: Trial) -> None:
    for release in RELEASES:
        _follows(trial, release)
    _with_tls_and_zones(trial)
    _as_a_call_in_a_storm(trial)
    _steps_aside(trial)


def _follows(trial: Trial, release: Release) -> None:
    # The replies of one server have each form of header.
    form: Settings = {"rocketmq.serialize.type": "ROCKETMQ"}
    servers = [Waypost(trial.sandbox), Waypost(trial.sandbox, {}, form)]
    for server in servers:
        join(server, "a", _TOPICS)
    both = ";".join(server.address for server in servers)
    producer = start_java(trial.sandbox, release, ["Queues", both, str(_TOPICS)], NO_POLL)

    await_queues(producer, ["a"])
    own, other = sorted(servers, key=lambda one: one.address not in agent_lines(producer)[-1])

    with trial.check(f"a {release.version} producer follows {_TOPICS} topics on its own server"):
        second = join(own, "b", _TOPICS)
        await_queues(producer, ["a", "b"])
        second.close()
        await_queues(producer, ["a"])

    with trial.check("with one thread and one watch, which `waypost clients` names"):
        _await_followers(producer, 1)
        wait_until(lambda: client_report(own)["watches"] == 1, "there is one watch")
        expect_in("waypost-agent", str(client_report(own)["software"]))

    with trial.check("a request whose connection has closed ends with the next change"):
        with socket.create_server((LOOPBACK, 0)) as listener:
            listener.settimeout(PATIENCE_SECONDS)
            producer.type(f"ask {LOOPBACK}:{listener.getsockname()[1]}\n")
            with closing(Connection(listener.accept()[0])) as broker:
                broker.read()

        def has_ended() -> bool:
            with closing(join(own, "b")):
                time.sleep(0.2)
            return "unanswered" in producer.output

        wait_until(has_ended, "the request has ended")

    with trial.check("its server is killed, and it follows the other"):
        own.process.kill()
        join(other, "c", _TOPICS)
        await_queues(producer, ["a", "c"])

    with trial.check("a new client is followed, and the old one is let go"):
        producer.type("restart\n")
        producer.wait_for_output("restart")
        join(other, "d", _TOPICS)
        await_queues(producer, ["a", "c", "d"])
        _await_followers(producer, 1)
        wait_until(lambda: client_report(other)["watches"] == 1, "there is one watch")

    with trial.check("the JVM ends with its main thread"):
        producer.finish()
        expect("steps aside" not in producer.errors, producer.errors)


def _await_followers(producer: Process, count: int) -> None:
    def ask() -> bool:
        times = producer.output.count("threads")
        producer.type("threads\n")
        producer.wait_for_output("threads", times + 1)
        return producer.output.rsplit("threads ", 1)[1].startswith(f"{count}\n")

    wait_until(ask, f"it has {count} follower(s)")


def _with_tls_and_zones(trial: Trial) -> None:
    folder = trial.sandbox.folder("certificates")

    def identity(side: str, trusted: str) -> Settings:
        make_certificate(folder, side)
        files = {"certPath": f"{side}.pem", "keyPath": f"{side}.key", "trustCertPath": trusted}
        paths = {f"tls.{side}.{key}": f"{folder}/{name}" for key, name in files.items()}
        return {"tls.test.mode.enable": False, **paths}

    client: Settings = {
        **identity("client", "server.pem"),
        **{"tls.enable": True, "tls.client.authServer": True},
        **{"rocketmq.zone": "east", "rocketmq.zone.mode": True},
    }
    mutual: Settings = {"tls.server.need.client.auth": "optional", "tls.server.authClient": True}
    server = Waypost(trial.sandbox, {}, {**identity("server", "client.pem"), **mutual})
    join(server, "a", zone="east")
    old, new = (
        start_java(trial.sandbox, release, ["Queues", server.address, "2"], {**NO_POLL, **client})
        for release in (V4, V5)
    )

    with trial.check("it uses the client's mutual TLS, and its zone where the client has zones"):
        wait_until(lambda: client_report(server)["tlsConnections"] == 4, "all four use TLS")
        await_queues(old, ["a"])
        await_queues(new, ["a"])
        join(server, "b", zone="west")
        await_queues(old, ["a", "b"])
        join(server, "c", zone="east")
        await_queues(old, ["a", "b", "c"])
        await_queues(new, ["a", "c"])
    old.kill()
    new.kill()


def _as_a_call_in_a_storm(trial: Trial) -> None:
    server, folder = Waypost(trial.sandbox), trial.sandbox.folder("call")
    join(server, "a")
    command = java_command(V5, folder, "Queues", {**NO_POLL, "call": True})
    command[command.index("-cp") + 1] += f"{os.pathsep}{AGENT}"
    producer = trial.sandbox.start([*command, server.address, "1"], folder)

    with trial.check("one call does what the flag does, and a storm of changes is coalesced"):
        await_queues(producer, ["a"])
        wait_until(lambda: client_report(server)["watches"], "it watches")
        start = time.monotonic()
        for _ in range(_STORM_CHANGES // 2):
            passing = join(server, "b")
            time.sleep(0.005)
            passing.close()
            time.sleep(0.005)
        join(server, "c")
        await_queues(producer, ["a", "c"])
        # A burst of eight, and then at most two rounds a second.
        allowed = 10 + 2 * (time.monotonic() - start)
        expect(producer.output.count("queues") <= allowed, producer.output)

    with trial.check("a change is not lost while the client is busy with another look-up"):
        producer.type("busy\n")
        producer.wait_for_output("locked")
        join(server, "d")
        await_queues(producer, ["a", "c", "d"])
    producer.kill()


def _steps_aside(trial: Trial) -> None:
    sandbox, server = trial.sandbox, JavaNameServer(trial.sandbox)
    join(server, "a")
    producer = start_java(sandbox, V5, ["Queues", server.address, "2"], {"poll.millis": 500})
    with trial.check("on the Java server it says one line, and the client's poll goes on"):
        wait_until(lambda: agent_lines(producer), "it has spoken")
        join(server, "b")
        await_queues(producer, ["a", "b"])
        producer.finish()
        (line,) = agent_lines(producer)
        expect_in("has no route watch", line)

    with trial.check("in a client that it does not know it says one line"):
        folder = sandbox.folder("unknown")
        (folder / "RebalanceService.java").write_text(_UNKNOWN_CLIENT)
        subprocess.run(["javac", "-d", ".", "RebalanceService.java"], cwd=folder, check=True)
        main = "shaded.client.impl.consumer.RebalanceService"
        program = sandbox.start(["java", f"-javaagent:{AGENT}", main], folder)
        wait_until(lambda: agent_lines(program), "it has spoken")
        program.finish()
        (line,) = agent_lines(program)
        expect_in("steps aside", line)
