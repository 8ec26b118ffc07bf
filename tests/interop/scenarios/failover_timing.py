"""How long Java programs pause when a master dies: as they come on the Java NameServer, and with
the agent on Waypost. All share one pair of brokers, under Waypost's Controller."""

import time
from statistics import median

from harness.agent import STOCK_POLL, start_java, start_spring_jar
from harness.checks import expect
from harness.controller import Controllers
from harness.nameserver import JavaNameServer
from harness.proxy import Proxy
from harness.replica_pair import TOPIC, ReplicaPair, await_first
from harness.sandbox import Process
from harness.toolchain import V4, V5, Release
from harness.trial import Trial

_ROUNDS = 3
_PULL_SECONDS = 30
_QUICK_HEARTBEATS = {"brokerHeartbeatInterval": 500, "controllerHeartBeatTimeoutMills": 2000}
# The programs note the times, so the harness can keep off the processors meanwhile.
_UNDISTURBED_SECONDS = 4


def failover_timing(trial: Trial) -> None:
    sandbox, java = trial.sandbox, JavaNameServer(trial.sandbox)
    controllers = Controllers.of(sandbox, trial.subject, 3)
    server = controllers.servers[0]
    pair = ReplicaPair(
        sandbox, controllers, servers=[server, java], more=_QUICK_HEARTBEATS, pause_millis=500
    )
    programs: dict[str, Process] = {}

    def start(name: str, address: str, release: Release = V5) -> None:
        has_agent = name.startswith("agent") and "Proxy" not in name
        pace = {**STOCK_POLL, "pause.millis": 25 if "agent" in name else 250}
        group = [f"readers-{len(programs)}"] if "consumer" in name else []
        words = ["Survivor", address, TOPIC, *group]
        programs[name] = start_java(sandbox, release, words, pace, has_agent)

    def pauses(since: float) -> dict[str, float]:
        verbs = {name: "received" if "consumer" in name else "sent" for name in programs}
        return {
            name: await_first(programs[name], verb, since) - since for name, verb in verbs.items()
        }

    for side, own in (("stock", java), ("agent", server)):
        proxy = Proxy(sandbox, [own], {"enableTopicMessageTypeCheck": False}, side == "agent")
        for role in ("producer", "consumer"):
            start(f"{side}, {role}", own.address)
            start(f"{side}, {role} through the Proxy", proxy.remoting_address)
    for role in ("producer", "consumer"):
        start(f"agent, {role} 4.9.7", server.address, V4)
    programs["agent, Spring Boot producer"] = start_spring_jar(sandbox, server.address, TOPIC)

    with trial.check(f"a master is killed {_ROUNDS} times, and the agent shortens the pause"):
        rounds = []
        for _ in range(_ROUNDS):
            pauses(time.time())
            time.sleep(_UNDISTURBED_SECONDS)
            master, _ = pair.master_and_slave()
            since = time.time()
            master.process.kill()
            # A send that began before it was dead may have been answered.
            dying = time.time() - since
            time.sleep(_UNDISTURBED_SECONDS)
            master.start()
            rounds.append({name: dying + pause for name, pause in pauses(since + dying).items()})
            pair.await_both_in_sync()
        seconds = {name: [round(one[name], 2) for one in rounds] for name in programs}
        for name, samples in seconds.items():
            print(f"          {name}: {samples} s")
        expect(max(seconds["agent, consumer 4.9.7"]) < _PULL_SECONDS, "a pull was waited out")
        # The Proxy's report of a failed pull never reaches its consumer, with or without the agent.
        for name in ("stock, producer", "stock, consumer", "stock, producer through the Proxy"):
            usual, quick = (median(seconds[one]) for one in (name, name.replace("stock", "agent")))
            expect(quick < usual, f"{name}: {quick} s against {usual} s")

    with trial.check("a master freezes, and the agent's programs go on"):
        for name in [name for name in programs if name.startswith("stock")]:
            programs.pop(name).kill()
        pauses(time.time())
        pair.master_and_slave()[0].process.freeze()
        since = time.time() + 0.01
        time.sleep(_UNDISTURBED_SECONDS)
        for name, pause in pauses(since).items():
            print(f"          {name}: {pause:.1f} s")
