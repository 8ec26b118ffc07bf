"""Two real brokers in controller mode, under a producer that never gives up."""

import time
from collections.abc import Callable, Sequence
from typing import Any

from harness.broker import BROKER_NAME, Broker, address_list
from harness.checks import expect_equal, wait_until
from harness.clients import messages
from harness.controller import Controllers
from harness.jvm import Settings, java_command
from harness.nameserver import NameServer
from harness.sandbox import Process, Sandbox
from harness.toolchain import V5, Release

TOPIC = "survivors"

# With a broker's default of 10 s, much of a scenario would be spent on finding the new leader.
_PROMPT: Settings = {"syncControllerMetadataPeriod": 1000}


class ReplicaPair:
    """Starts the brokers and the producer, and returns when messages are being replicated."""

    def __init__(
        self,
        sandbox: Sandbox,
        controllers: Controllers,
        poll_millis: int = 500,
        servers: Sequence[NameServer] = (),
        more: Settings | None = None,
        pause_millis: int = 20,
    ) -> None:
        self._sandbox = sandbox
        self._controllers = controllers
        settings: Settings = {
            "enableControllerMode": True,
            "controllerAddr": controllers.addresses,
            "allAckInSyncStateSet": True,
            **_PROMPT,
            **(more or {}),
        }
        servers = self._servers = servers or controllers.servers
        self.brokers = [Broker(sandbox, V5, servers, settings, -1, [TOPIC]) for _ in range(2)]
        for broker in self.brokers:
            broker.process.wait_for_output("boot success")
        pace: Settings = {"poll.millis": poll_millis, "pause.millis": pause_millis}
        self.producer = start_survivor(sandbox, address_list(servers), pace)
        self.await_both_in_sync()

    def state(self) -> Any:
        """The group as the leader has it, or {} for now."""
        states = (node.group(BROKER_NAME) for node in self._controllers.nodes)
        return next((state for state in states if state is not None), {})

    def settled_state(self) -> Any:
        return self.await_state("the leader knows the group", bool)

    def await_state(self, what: str, holds: Callable[[Any], bool]) -> Any:
        state: Any = {}

        def look() -> bool:
            nonlocal state
            state = self.state()
            return bool(state) and holds(state)

        wait_until(look, what)
        return state

    def master_and_slave(self) -> tuple[Broker, Broker]:
        first, second = self.brokers
        is_first = self.settled_state()["masterAddress"] == first.address
        return (first, second) if is_first else (second, first)

    def await_both_in_sync(self) -> None:
        self.await_state(
            "both brokers are alive and in sync",
            lambda state: [replica["alive"] for replica in state["inSyncReplicas"]] == [True, True],
        )
        self.await_acknowledgement(time.time())

    def await_master(self, broker: Broker) -> None:
        self.await_state(
            f"{broker.address} is master",
            lambda state: state.get("masterAddress") == broker.address,
        )
        self.await_acknowledgement(time.time())

    def fail_over(self, meanwhile: Callable[[], object] = lambda: None) -> None:
        """Kills the master, sees the slave take over, and brings the old master back as a slave."""
        master, slave = self.master_and_slave()
        epoch = self.settled_state()["masterEpoch"]
        master.process.kill()
        meanwhile()
        self.await_master(slave)
        master.start()
        self.await_both_in_sync()
        state = self.settled_state()
        expect_equal(
            (state["masterAddress"], state["masterEpoch"]), (slave.address, epoch + 1), "master"
        )

    def await_acknowledgement(self, since: float) -> float:
        return await_first(self.producer, "sent", since)

    def start_consumer(self, poll_millis: int = 500) -> Process:
        properties = {"rocketmq.client.rebalance.waitInterval": 500, "poll.millis": poll_millis}
        return start_survivor(self._sandbox, address_list(self._servers), properties, reads=True)

    def expect_nothing_lost(self, consumer: Process) -> int:
        """Stops the producer, and gives the number of messages that were acknowledged."""
        self.producer.kill()
        sent = messages(self.producer.output, "sent")
        wait_until(
            lambda: sent <= messages(consumer.output, "received"),
            f"all {len(sent)} acknowledged messages are received",
        )
        return len(sent)


def start_survivor(
    sandbox: Sandbox, servers: str, properties: Settings, reads: bool = False, release: Release = V5
) -> Process:
    """Each consumer is in a group of its own, and so reads from the start."""
    folder = sandbox.folder("reader" if reads else "survivor")
    program = java_command(release, folder, "Survivor", properties)
    return sandbox.start([*program, servers, TOPIC, *([folder.name] if reads else [])], folder)


def await_first(survivor: Process, verb: str, since: float) -> float:
    """When the first message whose send began after `since` was `sent` or `received`."""

    def ends() -> list[float]:
        lines = [line.split() for line in survivor.output.split("\n")[:-1]]
        done = (words for words in lines if words[:1] == [verb])
        return [int(end) / 1000 for _, _, began, end in done if int(began) / 1000 > since]

    wait_until(ends, f"{survivor.name} has {verb} a message")
    return ends()[0]
