"""What a scenario is handed, and how its checks are counted."""

import time
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from harness.checks import CheckError
from harness.jvm import Settings
from harness.nameserver import NameServer
from harness.sandbox import Sandbox


@dataclass
class Score:
    passed: int = 0
    failed: int = 0

    def fail(self, what: str, error: Exception) -> None:
        self.failed += 1
        print(f"  FAILED  {what}")
        explained = isinstance(error, CheckError)
        describe = traceback.format_exception_only if explained else traceback.format_exception
        print("".join(describe(error)))


@dataclass(frozen=True)
class Trial:
    sandbox: Sandbox
    score: Score
    subject: type[NameServer]
    seed: int
    steps: int

    def start_subject(
        self, settings: Settings | None = None, properties: Settings | None = None
    ) -> NameServer:
        """Starts the server under test."""
        return self.subject(self.sandbox, settings, properties)

    @contextmanager
    def check(self, claim: str) -> Iterator[None]:
        """One line of the report. If it fails, the scenario goes on to its next check."""
        started = time.monotonic()
        try:
            yield
        except Exception as error:
            self.sandbox.keep_files = True
            self.score.fail(claim, error)
        else:
            self.score.passed += 1
            print(f"  ok      {claim} ({time.monotonic() - started:.1f} s)")
