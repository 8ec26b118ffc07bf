"""The command line of `run`."""

import argparse
import io
import multiprocessing
import os
import signal
import sys
import time
from contextlib import redirect_stdout
from functools import partial

from harness.isolation import is_isolated, isolate, take_own_network
from harness.jvm import archive_classes, lower_java_priority
from harness.nameserver import JavaNameServer, Waypost
from harness.sandbox import open_sandbox
from harness.toolchain import (
    RELEASES,
    build_agent,
    build_go_client,
    build_rust_producer,
    build_waypost,
    fetch_ecosystem,
)
from harness.trial import Score, Trial
from recorder import record_corpus
from scenarios import LONG_SCENARIOS, SCENARIOS

_RELEASES_BY_NAME = {name: r for r in RELEASES for name in (r.version[0], r.version)}
_STEPS = 1000
_ALL = {**SCENARIOS, **LONG_SCENARIOS}


def main() -> int:
    options = _parse_arguments()
    # Unwind on SIGTERM as on Ctrl-C, so that no child outlives the run.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))

    if options.classpath:
        release = _RELEASES_BY_NAME[options.classpath]
        release.fetch()
        print(release.classpath)
        return 0

    if not is_isolated():
        _prepare(options)
    isolate()
    archive_classes()
    if options.record:
        print(f"wrote {record_corpus()}")
        return 0

    score = _run_scenarios(options)
    print(f"{score.passed} passed, {score.failed} failed")
    return 1 if score.failed else 0


def _prepare(options: argparse.Namespace) -> None:
    for release in RELEASES:
        release.compile_drivers()
    if options.record:
        return
    if set(options.scenarios) & {"ecosystem", "failover-timing", "runbooks-security"}:
        fetch_ecosystem()
    build_agent()
    build_go_client()
    build_rust_producer()
    if options.subject is Waypost:
        build_waypost()


def _run_scenarios(options: argparse.Namespace) -> Score:
    names = options.scenarios
    # Scenarios use the same ports, and a long run measures time.
    if options.jobs == 1 or len(names) == 1 or not is_isolated() or options.steps > _STEPS:
        scores = [_run_scenario(options, name) for name in names]
    else:
        scores = []
        with multiprocessing.get_context("fork").Pool(options.jobs) as pool:
            for score, report in pool.imap_unordered(partial(_run_apart, options), names):
                print(report, end="")
                scores.append(score)
            # Leaving the block sends SIGTERM, which a worker about to wait can miss for good.
            pool.close()
            pool.join()
    return Score(sum(score.passed for score in scores), sum(score.failed for score in scores))


def _run_apart(options: argparse.Namespace, name: str) -> tuple[Score, str]:
    take_own_network()
    lower_java_priority()
    with redirect_stdout(io.StringIO()) as report:
        return _run_scenario(options, name), report.getvalue()


def _run_scenario(options: argparse.Namespace, name: str) -> Score:
    print(name)
    score, started = Score(), time.monotonic()
    try:
        with open_sandbox(name) as sandbox:
            _ALL[name](Trial(sandbox, score, options.subject, options.seed, options.steps))
    except Exception as error:
        score.fail("between checks", error)
    print(f"  took {time.monotonic() - started:.0f} s")
    return score


def _parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description="Test Waypost with the official programs.")
    add = parser.add_argument
    add("scenarios", nargs="*", metavar="SCENARIO", help=f"default: {', '.join(SCENARIOS)}")
    add("--steps", type=int, default=_STEPS, help="the length of the differential test")
    add(
        "--long",
        dest="steps",
        action="store_const",
        const=100_000,
        help="--steps 100000, and the long scenarios too",
    )
    jobs = len(os.sched_getaffinity(0)) + 1
    add("--jobs", type=int, default=jobs, help=f"how many scenarios run at once (default: {jobs})")
    add("--seed", type=int, default=1, help="the seed of the differential test")
    add(
        "--against-java",
        dest="subject",
        action="store_const",
        const=JavaNameServer,
        default=Waypost,
        help="put the official NameServer in Waypost's place, to test a scenario itself",
    )
    add("--record", action="store_true", help="only record tests/corpus again")
    add("--classpath", choices=_RELEASES_BY_NAME, help="only print a release's class path")
    options = parser.parse_args()
    if unknown := set(options.scenarios) - set(_ALL):
        parser.error(f"no such scenario: {', '.join(sorted(unknown))}")
    # The last in the list take longest, so they start first.
    options.scenarios = options.scenarios or list(
        reversed(_ALL if options.steps > _STEPS else SCENARIOS)
    )
    return options
