"""How long stock Java programs pause when a master dies, by how often they poll their routes."""

import time
from statistics import median

from harness.broker import address_list
from harness.checks import expect
from harness.controller import Controllers
from harness.proxy import Proxy
from harness.replica_pair import ReplicaPair, await_first, start_survivor
from harness.trial import Trial

_ROUNDS = 3
_DEFAULT_POLL_MILLIS = 30_000
_QUICK_HEARTBEATS = {"brokerHeartbeatInterval": 500, "controllerHeartBeatTimeoutMills": 2000}
# The programs note the times, so the harness can keep off the processors meanwhile.
_UNDISTURBED_SECONDS = 5


def failover_timing(trial: Trial) -> None:
    sandbox = trial.sandbox
    controllers = Controllers.of(sandbox, trial.subject, 3)
    pair = ReplicaPair(sandbox, controllers, 500, more=_QUICK_HEARTBEATS)
    servers = address_list(controllers.servers)
    proxy = Proxy(
        sandbox,
        controllers.servers,
        {"topicRouteServiceCacheRefreshSeconds": 1, "enableTopicMessageTypeCheck": False},
    )
    programs = {
        "producer, default poll": start_survivor(
            sandbox, servers, {"poll.millis": _DEFAULT_POLL_MILLIS}
        ),
        "producer, 500 ms": pair.producer,
        "consumer, default poll": pair.start_consumer(_DEFAULT_POLL_MILLIS),
        "consumer, 500 ms": pair.start_consumer(500),
        "producer through the Proxy": start_survivor(
            sandbox, proxy.remoting_address, {"poll.millis": 500}
        ),
    }

    def pauses(since: float) -> dict[str, float]:
        verbs = {name: "received" if "consumer" in name else "sent" for name in programs}
        return {
            name: await_first(programs[name], verb, since) - since for name, verb in verbs.items()
        }

    for fault in ("killed", "frozen"):
        with trial.check(
            f"a master is {fault} {_ROUNDS} times, and a quick poll shortens the pause"
        ):
            rounds = []
            for _ in range(_ROUNDS):
                pauses(time.time())
                master, _ = pair.master_and_slave()
                master.process.kill() if fault == "killed" else master.process.freeze()
                # A send that was under way may still be answered.
                since = time.time() + 0.01
                time.sleep(_UNDISTURBED_SECONDS)
                rounds.append(pauses(since))
                master.process.kill()
                master.start()
                pair.await_both_in_sync()
            seconds = {name: sorted(round(one[name], 2) for one in rounds) for name in programs}
            for name, samples in seconds.items():
                print(f"          {name}: {samples} s")
            quick, usual = (
                median(seconds[f"producer, {poll}"]) for poll in ("500 ms", "default poll")
            )
            expect(quick < usual, f"{quick} s against {usual} s")
