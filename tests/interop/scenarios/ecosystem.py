"""The Proxy with its gRPC clients, the C++ client and the Spring starter."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from harness.agent import agent_lines, start_spring_jar
from harness.broker import Broker
from harness.checks import expect_equal, expect_in, wait_until
from harness.clients import messages
from harness.connection import call_once
from harness.jvm import java_command
from harness.proxy import Proxy
from harness.registration import Queues, Registration
from harness.requests import Status, route
from harness.sandbox import LOOPBACK
from harness.toolchain import CPP, GRPC_JAVA, GRPC_PYTHON, SPRING, V5
from harness.trial import Trial

_COUNT = 100

_PROGRAMS: dict[str, Callable[[Path], list[str]]] = {
    "grpc-java": lambda folder: java_command(GRPC_JAVA, folder, "Exchange", {}),
    "grpc-python": lambda _: GRPC_PYTHON.command,
    "cpp": lambda _: CPP.command,
    "spring": lambda folder: java_command(SPRING, folder, "Exchange", {}),
}


def ecosystem(trial: Trial) -> None:
    sandbox, server, peer = trial.sandbox, trial.start_subject(), trial.start_subject()
    seldom = {"registerNameServerPeriod": 60_000}
    Broker(sandbox, V5, [server, peer], seldom, topics=[*_PROGRAMS, "boot"]).await_registration()

    with trial.check("the Proxy boots just after a warm start, with only a copied broker"):
        server.restart({"warmStartPeers": peer.address})
        # It refreshes no route by itself, so only the agent can.
        never = {"topicRouteServiceCacheRefreshSeconds": 3600}
        settings = {"enableTopicMessageTypeCheck": False, **never}
        proxy = Proxy(sandbox, [server], settings, has_agent=True)

    def exchange(name: str) -> None:
        folder = sandbox.folder(name)
        address = proxy.grpc_address if name.startswith("grpc") else server.address
        client = sandbox.start([*_PROGRAMS[name](folder), address, name, str(_COUNT)], folder)
        client.wait_for_output("received")
        sent = {f"{name}-{number}" for number in range(_COUNT)}
        wait_until(lambda: messages(client.output, "received") == sent, "all are received")
        client.kill()

    with trial.check("the agent follows routes in the Proxy, and in a Spring Boot jar"):
        sender = start_spring_jar(sandbox, server.address, "boot")
        for program in (proxy.process, sender):
            wait_until(partial(agent_lines, program), "the agent has spoken")
        route_of_proxy = partial(call_once, proxy.remoting_port, route("late"))
        expect_equal(route_of_proxy().code, Status.TOPIC_NOT_EXIST, "before the topic is made")
        table = dict.fromkeys(("late", "later"), Queues())
        server.connect().call(Registration("other", "b", f"{LOOPBACK}:1", topics=table).register())
        wait_until(lambda: route_of_proxy().code == Status.SUCCESS, "the Proxy has the route")
        for program in (proxy.process, sender):
            expect_in("follows the routes", agent_lines(program)[-1])
        sender.kill()

    for name in _PROGRAMS:
        with trial.check(f"{name} sends and receives {_COUNT} messages"):
            exchange(name)
