"""Asking real brokers that are guarded, behind NAT or wrongly addressed, and what it costs."""

import json
import os
import resource
import selectors
import socket
import time
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from threading import Event, Thread

from harness.broker import Broker
from harness.checks import expect, expect_equal, expect_in, wait_until
from harness.far_host import FAR, NEAR, FarHost
from harness.jvm import STOCK_TLS, Settings
from harness.nameserver import Waypost
from harness.registration import Registration
from harness.sandbox import LOOPBACK
from harness.toolchain import V5, Release
from harness.trial import Trial
from harness.wire import Frame, decode

_SETTINGS: Settings = {"bindAddress": "0.0.0.0", "waitSecondsForService": 0}
_TOPIC = "orders"
# No host has it.
_PUBLIC = "198.19.0.9"
_FLEET = 10_000
_WATCHED_SECONDS = 24


def asking(trial: Trial, release: Release) -> None:
    sandbox, host, server = trial.sandbox, FarHost(trial.sandbox), Waypost(trial.sandbox, _SETTINGS)
    near = Broker(sandbox, release, [server], topics=[_TOPIC])
    near.await_registration()

    def start_far(name: str, settings: Settings, properties: Settings | None = None) -> Broker:
        own = {"brokerName": name, **settings}
        broker = Broker(sandbox, release, [server], own, 0, [_TOPIC], properties, host)
        wait_until(lambda: server.members(name), f"{name} has registered")
        return broker

    def await_problem(*parts: str) -> None:
        wait_until(lambda: all(part in server.problems() for part in parts), f"status says {parts}")

    def groups() -> list[str]:
        return [group["brokerName"] for group in server.route(_TOPIC)["brokerDatas"]]

    with trial.check("a broker that takes only TLS and signed requests answers, and logs no more"):
        tls: Settings = {**STOCK_TLS, "tls.server.mode": "enforcing", "tls.enable": True}
        provider = (
            "org.apache.rocketmq.auth.authentication.provider.LocalAuthenticationMetadataProvider"
        )
        guards: Settings = {
            "aclEnable": True,
            "authenticationEnabled": True,
            "authenticationMetadataProvider": provider,
            "initAuthenticationUser": json.dumps({"username": "tester", "password": "right"}),
        }
        guarded = start_far("guarded", guards, {**tls, "log.level": "INFO"})
        time.sleep(4)
        known = len(guarded.log)
        time.sleep(4)
        expect_equal(guarded.complaints(known), [], "new lines")
        expect_in("no problems", server.problems())
        if release is not V5:
            expect_in("AclException", guarded.log)
            guarded.process.kill()
            wait_until(lambda: not server.members("guarded"), "it is gone")
            trusted = f"globalWhiteRemoteAddresses:\n- {NEAR}\n"
            guarded.acl_file.write_text(trusted + guarded.acl_file.read_text())
            guarded.start()
            wait_until(lambda: server.members("guarded"), "it is back")
            time.sleep(4)
        guarded.process.freeze()
        await_problem("broker_silent", "is hidden")
        guarded.process.kill()
        wait_until(lambda: not server.members("guarded"), "it is gone")

    with trial.check("behind NAT, keep-alive finds a vanished host"):
        unasked = start_far("unasked", {"brokerIP1": _PUBLIC})
        host.set_link(is_up=False)
        start = time.monotonic()
        wait_until(lambda: "unasked" not in groups(), "it is hidden")
        print(f"          {time.monotonic() - start:.1f} s")
        expect(bool(server.members("unasked")), "its lease has ended")
        host.set_link(is_up=True)
        wait_until(lambda: "unasked" in groups(), "it is back")
        unasked.process.kill()

    with trial.check("nothing answers at a registered address"):
        port = sandbox.port()
        host.reject(port)
        walled = start_far("walled", {"listenPort": port})
        await_problem("broker_unreachable", f"registers from {FAR}", "brokerIP1")
        walled.process.kill()

    with trial.check("a far broker registers a loopback address"):
        stray = start_far("stray", {"brokerIP1": LOOPBACK})
        await_problem("wrong_address", f"was registered from {FAR}", "brokerIP1")
        stray.process.kill()

    with trial.check("two hosts register one address"):
        start_far("twin", {"brokerIP1": LOOPBACK, "listenPort": near.port})
        await_problem("wrong_address", f"both {LOOPBACK} and {FAR}", "brokerIP1")


def asking_cost(trial: Trial) -> None:
    """Each broker has a cluster of its own, so all can share a port and a connection."""
    limit = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (limit, limit))
    port, stop, answers = trial.sandbox.port(), Event(), [0]
    listener = socket.create_server((LOOPBACK, port), backlog=4096)
    Thread(target=_answer_all, args=(listener, stop, answers)).start()
    trial.sandbox.cleanup.callback(stop.set)

    broker = Registration("", "", f"{LOOPBACK}:{port}", timeout_millis=3_600_000)

    for silence in (10_000, 0):
        with trial.check(f"{_FLEET:,} brokers with brokerSilenceMillis={silence}"):
            server = Waypost(trial.sandbox, {**_SETTINGS, "brokerSilenceMillis": silence})
            line, pid = server.connect(), server.process.pid
            for number in range(_FLEET):
                line.call(replace(broker, cluster=f"c{number}", name=f"b{number}").register())
            time.sleep(5)
            before = (*_cpu_seconds(pid), answers[0])
            time.sleep(_WATCHED_SECONDS)
            after = (*_cpu_seconds(pid), answers[0])
            own, kernel, rate = (
                (new - old) / _WATCHED_SECONDS for old, new in zip(before, after, strict=True)
            )
            pages = int(Path(f"/proc/{pid}/statm").read_text().split()[1])
            megabytes = pages * resource.getpagesize() / 1e6
            print(f"          {own + kernel:.1%} of a core, {kernel:.1%} in the kernel")
            print(f"          {rate:.0f} answers a second, {megabytes:.0f} MB")
            expect_in("no problems", server.problems()[:1000])
            descriptors = len(list(Path(f"/proc/{pid}/fd").iterdir()))
            expect_equal(descriptors > _FLEET, silence > 0, "each broker has a connection")
            server.process.kill()


def _answer_all(listener: socket.socket, stop: Event, answers: list[int]) -> None:
    with listener, selectors.DefaultSelector() as selector:
        selector.register(listener, selectors.EVENT_READ)
        while not stop.is_set():
            for key, _ in selector.select(0.1):
                if key.fileobj is listener:
                    selector.register(listener.accept()[0], selectors.EVENT_READ)
                elif _answer(key.fd):
                    answers[0] += 1
                else:
                    selector.unregister(key.fileobj)


def _answer(descriptor: int) -> bool:
    with suppress(ConnectionError):
        if question := os.read(descriptor, 4096):
            os.write(descriptor, Frame(3, opaque=decode(question).opaque, flag=1).encode())
            return True
    return False


def _cpu_seconds(pid: int) -> tuple[float, float]:
    """In the program, and in the kernel."""
    own, kernel = Path(f"/proc/{pid}/stat").read_text().rsplit(") ", 1)[1].split()[11:13]
    return int(own) / os.sysconf("SC_CLK_TCK"), int(kernel) / os.sysconf("SC_CLK_TCK")
