"""Assertions that say what was expected, and waiting that ends."""

import time
from collections.abc import Callable

# Generous, because a busy machine starts a broker slowly. Only a failure waits this long.
PATIENCE_SECONDS = 90.0


class CheckError(Exception):
    """A program did not behave as the scenario requires."""


def expect(condition: bool, complaint: str) -> None:
    if not condition:
        raise CheckError(complaint)


def expect_equal(actual: object, expected: object, what: str) -> None:
    expect(actual == expected, f"{what}: expected {expected!r}, got {actual!r}")


def expect_in(part: str, text: str) -> None:
    expect(part in text, f"expected {part!r} in:\n{text}")


def wait_until(condition: Callable[[], object], what: str) -> None:
    deadline = time.monotonic() + PATIENCE_SECONDS
    pause = 0.0005
    while not condition():
        expect(time.monotonic() < deadline, f"timed out waiting until {what}")
        time.sleep(pause)
        pause = min(pause * 2, 0.1)
