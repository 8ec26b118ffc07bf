"""The folders, ports and processes of one scenario, all released when it ends."""

import itertools
import os
import shutil
import signal
import socket
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

from harness.checks import PATIENCE_SECONDS, CheckError, expect, wait_until

LOOPBACK = "127.0.0.1"

# Variables through which the caller's shell could point a program at a real cluster.
_HIDDEN_VARIABLES = ("NAMESRV_ADDR", "ROCKETMQ_", "JAVA_OPT")


class Process:
    """A child process that runs in its own folder, where its output is kept."""

    def __init__(self, command: Sequence[str | Path], folder: Path) -> None:
        self.name = folder.name
        self._stdout = folder / "stdout.log"
        self._stderr = folder / "stderr.log"
        environment = {k: v for k, v in os.environ.items() if not k.startswith(_HIDDEN_VARIABLES)}
        with self._stdout.open("wb") as stdout, self._stderr.open("wb") as stderr:
            self._child = subprocess.Popen(
                command,
                cwd=folder,
                env={**environment, "HOME": str(folder)},
                stdin=subprocess.PIPE,
                stdout=stdout,
                stderr=stderr,
            )

    @property
    def pid(self) -> int:
        return self._child.pid

    @property
    def output(self) -> str:
        return self._stdout.read_text(errors="replace")

    @property
    def errors(self) -> str:
        return self._stderr.read_text(errors="replace")

    def wait_for_output(self, text: str, times: int = 1) -> None:
        def printed() -> bool:
            ended = self._child.poll() is not None
            found = self.output.count(text) >= times
            expect(found or not ended, f"{self.name} ended early:\n{self.errors[-2000:]}")
            return found

        wait_until(printed, f"{self.name} prints {text!r} {times} time(s)")

    def type(self, text: str) -> None:
        assert self._child.stdin
        self._child.stdin.write(text.encode())
        self._child.stdin.flush()

    def finish(self, stdin: str = "") -> str:
        """Ends the input, waits for a successful exit, and returns the output."""
        self._child.communicate(stdin.encode(), timeout=PATIENCE_SECONDS)
        status = self._child.returncode
        expect(status == 0, f"{self.name} exited with {status}:\n{self.errors[-2000:]}")
        return self.output

    def freeze(self) -> None:
        self._child.send_signal(signal.SIGSTOP)

    def thaw(self) -> None:
        self._child.send_signal(signal.SIGCONT)

    def ask_to_stop(self) -> None:
        self._child.terminate()

    def stop(self) -> None:
        self.ask_to_stop()
        self._child.wait(PATIENCE_SECONDS)

    def kill(self) -> None:
        self._child.kill()
        self._child.wait()


class Sandbox:
    def __init__(self, root: Path) -> None:
        self.cleanup = ExitStack()
        self.keep_files = False
        self._root = root
        self._serial = itertools.count(1)
        # Below the ephemeral range, so no outgoing connection takes the port of a server that
        # is restarting. In steps of four, since a broker also listens at -2 and +1.
        self._ports = iter(range(9876, 20000, 4))

    def folder(self, name: str) -> Path:
        folder = self._root / f"{next(self._serial):02}-{name}"
        folder.mkdir()
        return folder

    def port(self) -> int:
        for port in self._ports:
            if all(_is_free(port + offset) for offset in (-2, 0, 1)):
                return port
        raise CheckError("no free port")

    def start(self, command: Sequence[str | Path], folder: Path) -> Process:
        process = Process(command, folder)
        self.cleanup.callback(process.kill)
        return process


@contextmanager
def open_sandbox(name: str) -> Iterator[Sandbox]:
    """A sandbox whose files are deleted on success, and kept for reading on failure."""
    root = Path(tempfile.mkdtemp(prefix=f"waypost-{name}-"))
    sandbox = Sandbox(root)
    try:
        with sandbox.cleanup:
            yield sandbox
    except Exception:
        sandbox.keep_files = True
        raise
    finally:
        if sandbox.keep_files:
            print(f"  logs are in {root}")
        else:
            shutil.rmtree(root)


def _is_free(port: int) -> bool:
    with socket.socket() as probe:
        probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        try:
            probe.bind((LOOPBACK, port))
        except OSError:
            return False
    return True
