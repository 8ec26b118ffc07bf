"""The steps of docs/runbooks.md, under a producer that repeats no send."""

import json
import subprocess
import time
from collections.abc import Sequence
from pathlib import Path

from harness.agent import waypost
from harness.broker import BROKER_NAME, CLUSTER, Broker, address_list, signing
from harness.checks import expect, expect_equal, expect_in, wait_until
from harness.connection import call_once
from harness.controller import Controllers
from harness.far_host import FAR, NEAR, FarHost
from harness.jvm import STOCK_TLS, Settings, properties_text
from harness.mqadmin import MqAdmin
from harness.nameserver import NameServer, Waypost
from harness.proxy import Proxy
from harness.replica_pair import TOPIC, ReplicaPair, await_first, start_survivor
from harness.requests import Status, route
from harness.sandbox import LOOPBACK, Sandbox
from harness.toolchain import V4, V5
from harness.trial import Trial

_FAR_NAME = "broker-b"
# The harness's brokers register every 10 s.
_WAIT_SECONDS = 12
# A broker scans its whole timer wheel for each question of `drain --wait`.
_NO_TIMERS: Settings = {"timerWheelEnable": False}
_SERVER: Settings = {
    "bindAddress": "0.0.0.0",
    "holdWipedWritePerm": True,
    "waitSecondsForService": _WAIT_SECONDS,
}


class _Operator:
    """Has name servers that are peers, the flags of its commands, and a producer to watch."""

    def __init__(self, sandbox: Sandbox, servers: Sequence[NameServer]) -> None:
        self._sandbox, self.servers, self.flags = sandbox, list(servers), list[str]()
        for server in servers:
            server.restart({"warmStartPeers": address_list(servers)})

    def run(self, *words: str) -> subprocess.CompletedProcess[str]:
        return waypost(*words, "-n", address_list(self.servers), *self.flags)

    def do(self, *words: str) -> str:
        done = self.run(*words)
        expect_equal(done.returncode, 0, f"{words}: {done.stdout}{done.stderr}")
        return done.stdout

    def await_no_problems(self) -> None:
        wait_until(lambda: self.run("status").returncode == 0, "there are no problems")

    def roll(self, properties: Settings) -> None:
        for server in self.servers:
            server.restart(properties)
            time.sleep(_WAIT_SECONDS)
            self.await_no_problems()

    def restart_broker(
        self, name: str, broker: Broker, settings: Settings, properties: Settings
    ) -> None:
        self.do("drain", name, "--wait", "--quiet-for", "3", "--timeout", "60")
        broker.restart(settings, properties)
        self.await_no_problems()
        self.do("undrain", name)
        # Until the producer has polled, the next drain would leave it no group.
        time.sleep(2)

    def start_producer(self, properties: Settings) -> None:
        pace: Settings = {"poll.millis": 500, "pause.millis": 100, **properties}
        self.producer = start_survivor(self._sandbox, address_list(self.servers), pace)
        await_first(self.producer, "sent", time.time())
        self._failures = self.producer.errors.count(TOPIC)

    def expect_no_failed_send(self) -> None:
        await_first(self.producer, "sent", time.time())
        expect(self.producer.errors.count(TOPIC) == self._failures, self.producer.errors)


def runbooks(trial: Trial) -> None:
    sandbox, host = trial.sandbox, FarHost(trial.sandbox)
    operator = _Operator(sandbox, [Waypost(sandbox, _SERVER) for _ in range(2)])
    prompt: Settings = {"updateNameServerAddrPeriod": 5000, **_NO_TIMERS}
    far: Settings = {**prompt, "brokerName": _FAR_NAME}
    near = Broker(sandbox, V5, operator.servers, prompt, 0, [TOPIC])
    master = Broker(sandbox, V5, operator.servers, far, 0, [TOPIC], host=host)
    slave = Broker(sandbox, V5, operator.servers, far, 1, [TOPIC])
    for broker in (near, master, slave):
        broker.process.wait_for_output("boot success")
    operator.await_no_problems()
    operator.start_producer({})

    def tell_brokers(servers: Sequence[NameServer]) -> None:
        addresses = address_list(servers).replace(LOOPBACK, NEAR)
        command = f"updateBrokerConfig -c {CLUSTER} -a true -k namesrvAddr -v {addresses}"
        expect_equal(MqAdmin(sandbox, V5, servers).run(command).count("success"), 3, "brokers")

    with trial.check("maintenance on a broker"):
        operator.restart_broker(BROKER_NAME, near, {}, {})
        operator.expect_no_failed_send()

    with trial.check("a name server is added"):
        new = Waypost(sandbox, _SERVER, {"warmStartPeers": address_list(operator.servers)})
        operator.servers.append(new)
        tell_brokers(operator.servers)
        operator.roll({"warmStartPeers": address_list(operator.servers)})
        operator.do("diff")
        operator.expect_no_failed_send()

    with trial.check("and another is retired"):
        old = operator.servers.pop(0)
        operator.roll({"warmStartPeers": address_list(operator.servers)})
        tell_brokers(operator.servers)
        old.process.stop()
        operator.await_no_problems()
        operator.expect_no_failed_send()

    with trial.check("a master's host dies, and its slave is made the master"):
        host.set_link(is_up=False)
        master.process.kill()
        wait_until(lambda: "broker_silent" in operator.run("status").stdout, "it is silent")
        wait_until(lambda: FAR not in operator.do("route", TOPIC), "it is hidden")
        slave.restart({"brokerId": 0, "brokerRole": "ASYNC_MASTER"}, {})
        stored = slave.message_count(TOPIC)
        wait_until(lambda: slave.message_count(TOPIC) > stored, "it takes messages")
        operator.await_no_problems()


def runbooks_controller(trial: Trial) -> None:
    controllers = Controllers.of(trial.sandbox, Waypost, 1)
    pair, target = ReplicaPair(trial.sandbox, controllers), ("-a", controllers.addresses)
    master, slave = pair.master_and_slave()

    with trial.check("the last replica in sync is lost, and the other is elected by force"):
        slave.process.kill()
        state = pair.await_state("the set shrinks", lambda group: group["notInSyncReplicas"])
        master.process.kill()
        slave.start()
        pair.await_state("it is heard", lambda group: group["notInSyncReplicas"][0]["alive"])
        expect_in("no live master", waypost("controller", "status", *target).stdout)
        slave_id = str(state["notInSyncReplicas"][0]["brokerId"])
        done = waypost("controller", "elect", BROKER_NAME, slave_id, "--force", *target)
        expect_equal(done.returncode, 0, done.stderr)
        pair.await_master(slave)


def runbooks_security(trial: Trial) -> None:
    sandbox, host, folder = trial.sandbox, FarHost(trial.sandbox), trial.sandbox.folder("secrets")
    operator = _Operator(sandbox, Controllers.of(sandbox, Waypost, 3, _SERVER).servers)
    servers = operator.servers
    new = Broker(sandbox, V5, servers, _NO_TIMERS, 0, [TOPIC, "unasked"])
    old = Broker(sandbox, V4, servers, {"brokerName": _FAR_NAME}, 0, [TOPIC], host=host)
    for broker in (new, old):
        broker.process.wait_for_output("boot success")
    operator.await_no_problems()
    operator.start_producer({})
    files: Settings = {"tls.config.file": str(_write_tls_files(folder))}
    calling: Settings = {**files, "tls.enable": True}

    def report() -> list[dict[str, list[dict[str, int]]]]:
        return [answer["result"] for answer in json.loads(operator.do("clients", "--json"))]

    with trial.check("name servers and then brokers take up TLS under a client without it"):
        operator.roll(files)
        operator.restart_broker(BROKER_NAME, new, {}, {**STOCK_TLS, **calling})
        operator.restart_broker(_FAR_NAME, old, {}, {**STOCK_TLS, **calling})
        operator.roll(calling)
        operator.expect_no_failed_send()

    with trial.check("once clients and the Proxy use it too, it is enforced"):
        operator.producer.kill()
        operator.start_producer(calling)
        operator.flags += [f"-Dtls.config.file={files['tls.config.file']}", "-Dtls.enable=true"]
        own = {"tlsCertPath": str(folder / "host.pem"), "tlsKeyPath": str(folder / "host.key")}
        proxy = Proxy(sandbox, servers, {"tlsTestModeEnable": False, **own}, properties=calling)
        rows = [row for server in report() for row in server["addresses"]]
        expect(all(row["tlsConnections"] == row["connections"] for row in rows), str(rows))
        operator.roll(
            {
                "tls.server.mode": "enforcing",
                "tls.server.need.client.auth": "require",
                "tls.server.authClient": True,
                "tls.server.trustCertPath": str(folder / "ca.pem"),
            }
        )
        expect_equal(waypost("clusters", "-n", servers[0].address).returncode, 2, "plaintext")
        expect_equal(call_once(proxy.remoting_port, route("unasked")).code, Status.SUCCESS, "Proxy")
        operator.expect_no_failed_send()

    with trial.check("credentials are enforced, with an allow list for the broker of 4.9"):
        keys = folder / "credentials"
        keys.write_text("ops admin-secret admin\nfleet broker-secret broker\n")
        operator.flags += ["--credentials", str(keys)]
        operator.roll({"credentialsFile": str(keys), "enforceCredentials": False})
        operator.restart_broker(BROKER_NAME, new, signing("broker-secret"), {})
        operator.roll({"enforceCredentials": True, "brokerAllowList": FAR})
        change = "updateKvConfig -s space -k key -v value"
        expect_in("CODE: 16", MqAdmin(sandbox, V5, servers, calling).attempt(change).errors)
        MqAdmin(sandbox, V5, servers, calling, ("ops", "admin-secret")).run(change)
        operator.expect_no_failed_send()


def _write_tls_files(folder: Path) -> Path:
    """One certificate stands for those of all hosts."""
    request = "openssl req -x509 -newkey rsa:2048 -nodes -days 2"
    for command in (
        f"{request} -subj /CN=ca -keyout ca.key -out ca.pem",
        f"{request} -subj /CN=host -keyout host.key -out host.pem -CA ca.pem -CAkey ca.key"
        " -addext basicConstraints=CA:FALSE",
    ):
        subprocess.run(command.split(), cwd=folder, check=True, capture_output=True)
    settings: Settings = {
        "tls.test.mode.enable": False,
        **{f"tls.{side}.certPath": str(folder / "host.pem") for side in ("server", "client")},
        **{f"tls.{side}.keyPath": str(folder / "host.key") for side in ("server", "client")},
        "tls.client.authServer": True,
        "tls.client.trustCertPath": str(folder / "ca.pem"),
    }
    (folder / "tls.properties").write_text(properties_text(settings))
    return folder / "tls.properties"
