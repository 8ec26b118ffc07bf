"""Faults that tempt a Controller to elect a slave which lacks acknowledged messages."""

import re
import shutil
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager

from harness.broker import Broker, address_list
from harness.checks import expect, expect_equal, expect_in, wait_until
from harness.controller import Controllers
from harness.isolation import is_isolated
from harness.jvm import Settings
from harness.nameserver import Waypost
from harness.replica_pair import ReplicaPair
from harness.toolchain import waypost_binary
from harness.trial import Trial

_LONG_STEPS = 100_000
_CUT_SECONDS = 25
# Longer than a broker takes to dial again, and than an election.
_WATCH_SECONDS = 5
_QUICK_TO_SHRINK: Settings = {"haMaxTimeSlaveNotCatchup": 6000, "checkSyncStateSetPeriod": 1000}


def controller_losses(trial: Trial) -> None:
    expect(is_isolated(), "this scenario needs network namespaces")
    controllers = Controllers.of(trial.sandbox, Waypost, 3)
    pair = ReplicaPair(trial.sandbox, controllers, more=_QUICK_TO_SHRINK, pause_millis=4)
    master, slave = pair.master_and_slave()
    epoch = pair.settled_state()["masterEpoch"]

    def expect_the_same_master() -> None:
        pair.await_both_in_sync()
        state = pair.settled_state()
        expect_equal(
            (state["masterAddress"], state["masterEpoch"]), (master.address, epoch), "master"
        )

    resets = 6 if trial.steps >= _LONG_STEPS else 2
    with trial.check(f"the master's connections to the Controllers are reset {resets} times"):
        for _ in range(resets):
            ports = _ports_between(master, controllers)
            chosen = " or ".join(f"sport = :{port}" for port in ports)
            subprocess.run(["ss", "--kill", "--tcp", chosen], check=True, capture_output=True)
            expect(not ports & _ports_between(master, controllers), "`ss --kill` left a connection")
            time.sleep(_WATCH_SECONDS)
            expect_the_same_master()

    with trial.check(
        f"no packet passes between the master and the Controllers for {_CUT_SECONDS} s"
    ):
        # All share one address. So the others keep their connections, and nobody makes new ones.
        open_ports = _nft_set(_ports_between(master, controllers))
        listening = _nft_set({master.port, *(node.port for node in controllers.nodes)})
        leader = controllers.leader()
        new = f"tcp dport {listening} tcp flags syn / syn,ack"
        with _dropping(f"tcp sport {open_ports}", f"tcp dport {open_ports}", new):
            time.sleep(_CUT_SECONDS)
        expect_in("no Controller gets its heartbeats", leader.server.process.errors)
        expect_the_same_master()

    with trial.check("all stores are lost, and the group is rebuilt and fails over"):
        _lose_stores(controllers, {})
        expect_the_same_master()
        pair.fail_over()
        master, slave = slave, master

    with trial.check(
        "an old export is imported after the set has shrunk, and the master is killed"
    ):
        folder = trial.sandbox.folder("export")
        sources = ("-a", controllers.addresses, "-n", address_list(controllers.servers))
        trial.sandbox.start(
            [waypost_binary(), "export-controller", *sources, "old.json"], folder
        ).finish()
        with _dropping(f"tcp sport {master.port + 1}", f"tcp dport {master.port + 1}"):
            pair.await_state("the set shrinks", lambda state: len(state["inSyncReplicas"]) == 1)
            pair.await_acknowledgement(time.time() + 1)
            _lose_stores(controllers, {"controllerImportPath": str(folder / "old.json")})
            time.sleep(_WATCH_SECONDS)
            master.process.kill()
        wait_until(lambda: controllers.status()["groupsWithoutMaster"], "the fault shows")
        time.sleep(_WATCH_SECONDS)
        expect_equal(pair.settled_state().get("masterAddress"), None, "the master")
        master.start()
        pair.await_master(master)
        pair.await_both_in_sync()

    with trial.check("all stores are lost while both brokers are down, and they start again"):
        for broker in pair.brokers:
            broker.process.kill()
        _lose_stores(controllers, {"controllerImportPath": ""})
        for broker in pair.brokers:
            broker.start()
        pair.await_both_in_sync()

    with trial.check("no acknowledged message is lost"):
        print(f"          {pair.expect_nothing_lost(pair.start_consumer()):,} messages")


def _lose_stores(controllers: Controllers, properties: Settings) -> None:
    for server in controllers.servers:
        server.process.kill()
        shutil.rmtree(server.kv_file.parent / "controller")
    for server in controllers.servers:
        server.restart(properties)
    controllers.leader()


def _ports_between(broker: Broker, controllers: Controllers) -> set[int]:
    """The dialling end's port, for each connection between the broker and a Controller."""
    sockets = subprocess.run(
        ["ss", "-Htnp", "state", "established"], check=True, capture_output=True, text=True
    )
    ends = {(broker.process.pid, node.port) for node in controllers.nodes}
    ends |= {(node.server.process.pid, broker.port) for node in controllers.nodes}
    rows = re.findall(r":(\d+) +\S+:(\d+) .*pid=(\d+)", sockets.stdout)
    return {int(own) for own, other, pid in rows if (int(pid), int(other)) in ends}


def _nft_set(ports: set[int]) -> str:
    return f"{{ {', '.join(map(str, ports))} }}"


@contextmanager
def _dropping(*matches: str) -> Iterator[None]:
    rules = "".join(f"{match} drop\n" for match in matches)
    table = f"table inet cut {{ chain input {{ type filter hook input priority 0\n{rules}}}\n}}\n"
    subprocess.run(["nft", "-f", "-"], input=table, text=True, check=True)
    try:
        yield
    finally:
        subprocess.run(["nft", "delete", "table", "inet", "cut"], check=True)
