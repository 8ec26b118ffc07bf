"""Running brokers move from Java Controllers to Waypost's, by the steps in docs/controller.md."""

from harness.broker import address_list
from harness.checks import expect_equal, wait_until
from harness.controller import Controllers
from harness.jvm import Settings
from harness.nameserver import (
    JavaMqController,
    JavaNameServer,
    NameServer,
    Waypost,
    WaypostMqController,
)
from harness.replica_pair import ReplicaPair
from harness.toolchain import waypost_binary
from harness.trial import Trial


def controller_move(trial: Trial, alone: bool = False, jraft: bool = False) -> None:
    """With `alone`, the Controllers are `mqcontroller` processes beside one name server."""
    sandbox, controllers = trial.sandbox, Controllers(trial.sandbox, 3)
    old, new = (JavaMqController, WaypostMqController) if alone else (JavaNameServer, Waypost)

    def start(node_id: str, program: type[NameServer], settings: Settings) -> None:
        style = controllers.jraft_settings(node_id) if jraft else {}
        controllers.start(node_id, program, {**style, **settings})

    for node_id in controllers.ids:
        start(node_id, old, {})
    controllers.leader()
    servers = [Waypost(sandbox)] if alone else controllers.servers
    pair = ReplicaPair(sandbox, controllers, servers=servers)

    folder = sandbox.folder("export")
    sources = ("-a", controllers.addresses, "-n", address_list(servers))
    export = sandbox.start(
        [waypost_binary(), "export-controller", *sources, "--watch", "state.json"], folder
    )
    # After the export has begun, so that its first copy is out of date.
    pair.fail_over()
    before = pair.settled_state()

    with trial.check("the brokers keep their roles and epochs while each node is replaced"):
        leader, followers = controllers.leader(), controllers.followers()
        for node in followers:
            node.server.process.stop()
        wait_until(lambda: "the last state seen" in export.errors, "the export loses the leader")
        export.kill()
        settings = {"controllerImportPath": str(folder / "state.json")}
        for node in followers:
            start(node.id, new, settings)
        leader.server.process.stop()
        start(leader.id, new, settings)
        pair.await_both_in_sync()
        expect_equal(pair.settled_state(), before, "the group")

    with trial.check("Waypost then fails over with the next epoch, and no message is lost"):
        pair.fail_over()
        pair.expect_nothing_lost(pair.start_consumer())
