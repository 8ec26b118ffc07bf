"""What operators and networks do to Controllers, under real brokers and a producer."""

import os
import shutil
import time
from collections.abc import Callable

from harness.checks import expect_equal, wait_until
from harness.controller import Controllers
from harness.far_host import FAR, NEAR, FarHost
from harness.jvm import Settings, property_flags
from harness.nameserver import Waypost
from harness.replica_pair import ReplicaPair
from harness.trial import Trial

_LONG_STEPS = 100_000
_OUTAGE_SECONDS = 5
# Long enough for a returning node to campaign, and for the brokers to dial it again.
_AFTERMATH_SECONDS = 4


def controller_changes(trial: Trial) -> None:
    far_host = FarHost(trial.sandbox)

    class FarWaypost(Waypost):
        def _program(self) -> list[str]:
            return [*far_host.launcher, *super()._program()]

    controllers = Controllers(trial.sandbox, 3, {"n0": NEAR, "n1": NEAR, "n2": FAR})
    anywhere: Settings = {"bindAddress": "0.0.0.0"}
    alone = f"n0-{controllers.address('n0')}"
    controllers.start("n0", Waypost, {**anywhere, "controllerDLegerPeers": alone})
    pair = ReplicaPair(trial.sandbox, controllers)

    with trial.check("one node grows to three while the master is replaced"):
        controllers.start("n1", Waypost, anywhere)
        controllers.command("add", "n1", controllers.address("n1"))
        controllers.start("n2", FarWaypost, anywhere)
        pair.fail_over(lambda: controllers.command("add", "n2", controllers.address("n2")))
        controllers.await_voters()

    before = pair.settled_state()
    with trial.check("the leader's disk is replaced"):
        node = controllers.leader()
        node.server.process.kill()
        shutil.rmtree(node.server.kv_file.parent / "controller")
        node.server.restart({"controllerDLegerPeers": controllers.peers})
        # The harness asks only nodes on its own host.
        controllers.command("transfer", "n1")
        controllers.await_voters()
        controllers.command("transfer", node.id)
        pair.await_both_in_sync()
        expect_equal(pair.settled_state(), before, "the group")

    outages = 20 if trial.steps >= _LONG_STEPS else 1
    with trial.check(f"{outages} outage(s) of a follower change neither master nor leader"):
        term = controllers.status()["term"]
        for _ in range(outages):
            far_host.set_link(is_up=False)
            time.sleep(_OUTAGE_SECONDS)
            far_host.set_link(is_up=True)
            time.sleep(_AFTERMATH_SECONDS)
            controllers.await_voters()
            expect_equal(pair.settled_state(), before, "the group")
        expect_equal(controllers.status()["term"], term, "the term")

    with trial.check("no acknowledged message is lost"):
        print(f"          {pair.expect_nothing_lost(pair.start_consumer()):,} messages")


def controller_upgrade(trial: Trial) -> None:
    released = os.environ.get("WAYPOST_RELEASED_BIN", "")
    if not released:
        print("  not run: WAYPOST_RELEASED_BIN must name a build of the earlier release")
        return
    upgraded: set[int] = set()

    class Upgradable(Waypost):
        def _program(self) -> list[str]:
            earlier = [released, *property_flags(self._properties)]
            return super()._program() if self.port in upgraded else earlier

    controllers = Controllers.of(trial.sandbox, Upgradable, 3)
    pair = ReplicaPair(trial.sandbox, controllers)
    first, second, third = controllers.nodes

    def switch(change: Callable[[int], None], index: int) -> None:
        server = controllers.servers[index]
        change(server.port)
        server.restart({})

    def fail_over_under(is_upgraded: bool) -> None:
        def has_such_a_leader() -> bool:
            server = controllers.leader().server
            if (server.port in upgraded) == is_upgraded:
                return True
            server.process.stop()
            controllers.leader()
            server.start()
            time.sleep(_AFTERMATH_SECONDS)
            return False

        wait_until(has_such_a_leader, "a node of that release leads")
        pair.await_both_in_sync()
        pair.fail_over()

    with trial.check(f"with {first.id} upgraded, a leader of either release fails over"):
        switch(upgraded.add, 0)
        fail_over_under(is_upgraded=True)
        fail_over_under(is_upgraded=False)

    with trial.check(f"with {second.id} upgraded too, {first.id} can still go back"):
        switch(upgraded.add, 1)
        fail_over_under(is_upgraded=True)
        switch(upgraded.remove, 0)
        pair.fail_over()
        switch(upgraded.add, 0)

    with trial.check(f"with {third.id} upgraded, a disk can be replaced, and no message is lost"):
        switch(upgraded.add, 2)
        controllers.await_voters()
        third.server.process.kill()
        shutil.rmtree(third.server.kv_file.parent / "controller")
        third.server.start()
        controllers.await_voters()
        pair.fail_over()
        print(f"          {pair.expect_nothing_lost(pair.start_consumer()):,} messages")
