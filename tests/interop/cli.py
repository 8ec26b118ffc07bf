"""The command line of `run`."""

import argparse
import signal
import sys
import time

from harness.isolation import is_isolated, isolate
from harness.nameserver import JavaNameServer, Waypost
from harness.sandbox import open_sandbox
from harness.toolchain import RELEASES, build_go_client, build_rust_producer, build_waypost
from harness.trial import Score, Trial
from recorder import record_corpus
from scenarios import SCENARIOS

_RELEASES_BY_NAME = {name: r for r in RELEASES for name in (r.version[0], r.version)}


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
    build_go_client()
    build_rust_producer()
    if options.subject is Waypost:
        build_waypost()


def _run_scenarios(options: argparse.Namespace) -> Score:
    score = Score()
    for name in options.scenarios or SCENARIOS:
        print(name)
        started = time.monotonic()
        try:
            with open_sandbox(name) as sandbox:
                SCENARIOS[name](Trial(sandbox, score, options.subject, options.seed, options.steps))
        except Exception as error:
            score.fail("between checks", error)
        print(f"  took {time.monotonic() - started:.0f} s")
    return score


def _parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description="Test Waypost with the official programs.")
    add = parser.add_argument
    add("scenarios", nargs="*", metavar="SCENARIO", help=f"default: {', '.join(SCENARIOS)}")
    add("--steps", type=int, default=1000, help="the length of the differential test")
    add("--long", dest="steps", action="store_const", const=100_000, help="--steps 100000")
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
    if unknown := set(options.scenarios) - set(SCENARIOS):
        parser.error(f"no such scenario: {', '.join(sorted(unknown))}")
    return options
