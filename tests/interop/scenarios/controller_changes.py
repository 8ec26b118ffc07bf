"""What operators and networks do to Controllers, under real brokers and a producer."""

import shutil
import time

from harness.checks import expect_equal
from harness.controller import Controllers
from harness.far_host import FAR, NEAR, FarHost
from harness.jvm import Settings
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
