"""The command line of `run`."""

import argparse
import signal
import sys

from harness.isolation import is_isolated, isolate
from harness.toolchain import RELEASES
from recorder import record_corpus


def main() -> int:
    options = _parse_arguments()
    # Unwind on SIGTERM as on Ctrl-C, so that no child outlives the run.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))

    if options.classpath:
        release = next(r for r in RELEASES if r.version.startswith(options.classpath))
        release.fetch()
        print(release.classpath)
        return 0

    if not is_isolated():
        for release in RELEASES:
            release.compile_drivers()
    isolate()
    print(f"wrote {record_corpus()}")
    return 0


def _parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description="Test Waypost with the official programs.")
    parser.add_argument("--record", action="store_true", help="record tests/corpus again")
    parser.add_argument(
        "--classpath",
        choices=[name for r in RELEASES for name in (r.version[0], r.version)],
        help="print the class path of a release's jars",
    )
    return parser.parse_args()
