"""Random requests go to both servers, and all visible state is compared after each."""

from random import Random

from differential.pair import Pair
from differential.universe import SWITCHES
from differential.walk import Walk
from harness.checks import CheckError, expect_equal
from harness.jvm import Settings
from harness.nameserver import JavaNameServer
from harness.requests import Code
from harness.trial import Trial

_REPLY_HEADERS = ("JSON", "ROCKETMQ")

# So that needWaitForService has an effect whenever it is switched on.
_LONG_WAIT: Settings = {"waitSecondsForService": 86_400}

# With one thread for each job, Java carries out a connection's writes in order, and is quicker.
_IN_ORDER: Settings = {
    "defaultThreadPoolNums": 1,
    "clientRequestThreadPoolNums": 1,
    "serverSelectorThreads": 1,
    "serverNettyWorkerGroupEnable": False,
}


def differential(trial: Trial) -> None:
    steps = trial.steps // len(_REPLY_HEADERS)
    for header in _REPLY_HEADERS:
        with trial.check(f"{steps:,} steps from seed {trial.seed}, with {header} reply headers"):
            properties = {"rocketmq.serialize.type": header}
            java = JavaNameServer(trial.sandbox, {**_LONG_WAIT, **_IN_ORDER}, properties)
            pair = Pair(java, trial.start_subject(_LONG_WAIT, properties))
            _walk(pair, Random(f"{trial.seed} {header}"), steps)


def _walk(pair: Pair, rng: Random, steps: int) -> None:
    walk = Walk(pair, rng)
    for step in range(1, steps + 1):
        try:
            walk.step()
        except CheckError as error:
            error.add_note("\n  ".join([f"at step {step}; the last requests:", *pair.history]))
            raise
    missed = [code for code in Code if code not in pair.codes_compared]
    expect_equal(missed, [], "requests that were never compared")
    expect_equal(len(walk.switches_seen), 2 * len(SWITCHES), "switch positions tried")
    for difference, count in sorted(pair.differences.items()):
        print(f"          allowed for {difference} {count:,} times")
