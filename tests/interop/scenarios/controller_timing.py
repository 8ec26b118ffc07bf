"""How long a broker group takes no messages after its master is killed, with each Controller."""

import time
from statistics import median

from harness.checks import expect
from harness.controller import Controllers
from harness.nameserver import JavaNameServer, NameServer
from harness.replica_pair import ReplicaPair
from harness.sandbox import open_sandbox
from harness.trial import Trial

_ROUNDS = 5
_POLL_MILLIS = 20
# The producer notes the times, so the harness can keep off the processors meanwhile.
_UNDISTURBED_SECONDS = 1


def controller_timing(trial: Trial) -> None:
    with trial.check(f"over {_ROUNDS} fail-overs, the median pause is no longer than with Java"):
        java, subject = _median_pause(JavaNameServer), _median_pause(trial.subject)
        expect(subject <= java, f"{subject:.0f} ms against Java's {java:.0f} ms")


def _median_pause(program: type[NameServer]) -> float:
    pauses = []
    with open_sandbox("controller-timing") as sandbox:
        pair = ReplicaPair(sandbox, Controllers.of(sandbox, program, 3), _POLL_MILLIS)
        for remaining in reversed(range(_ROUNDS)):
            master, _ = pair.master_and_slave()
            killed = time.time()
            master.process.kill()
            dead = time.time()
            time.sleep(_UNDISTURBED_SECONDS)
            pauses.append(round((pair.await_acknowledgement(dead) - killed) * 1000))
            if remaining:
                master.start()
                pair.await_both_in_sync()
    print(f"          {program.__name__}: median {median(pauses)} ms of {pauses}")
    return median(pauses)
