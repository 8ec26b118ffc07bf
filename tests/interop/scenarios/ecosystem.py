"""The Proxy with its gRPC clients, the C++ client and the Spring starter."""

from collections.abc import Callable
from pathlib import Path

from harness.broker import Broker
from harness.checks import wait_until
from harness.clients import messages
from harness.jvm import java_command
from harness.proxy import Proxy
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
    Broker(sandbox, V5, [server, peer], seldom, topics=list(_PROGRAMS)).await_registration()

    with trial.check("the Proxy boots just after a warm start, with only a copied broker"):
        server.restart({"warmStartPeers": peer.address})
        proxy = Proxy(sandbox, [server], {"enableTopicMessageTypeCheck": False})

    def exchange(name: str) -> None:
        folder = sandbox.folder(name)
        address = proxy.grpc_address if name.startswith("grpc") else server.address
        client = sandbox.start([*_PROGRAMS[name](folder), address, name, str(_COUNT)], folder)
        client.wait_for_output("received")
        sent = {f"{name}-{number}" for number in range(_COUNT)}
        wait_until(lambda: messages(client.output, "received") == sent, "all are received")
        client.kill()

    for name in _PROGRAMS:
        with trial.check(f"{name} sends and receives {_COUNT} messages"):
            exchange(name)
