"""Fetches and builds everything that needs the network, before the suite gives it up."""

import os
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

INTEROP = Path(__file__).resolve().parent.parent
REPOSITORY = INTEROP.parent.parent
BUILD = REPOSITORY / "target" / "interop"

_COPY_JARS = "org.apache.maven.plugins:maven-dependency-plugin:3.6.1:copy-dependencies"


@dataclass(frozen=True)
class Release:
    """An official RocketMQ release: its jars, and our drivers compiled against them."""

    version: str
    wire_version: int
    protocol_package: str

    @property
    def classpath(self) -> str:
        return f"{self._jars}/*"

    @property
    def drivers(self) -> Path:
        return BUILD / self.version / "drivers"

    @property
    def _jars(self) -> Path:
        return BUILD / self.version / "jars"

    def fetch(self) -> None:
        if self._jars.exists():
            return
        # Renamed when complete, so that an interrupted download is never taken for a whole one.
        partial = self._jars.with_suffix(".partial")
        build_step(
            *("mvn", "--batch-mode", "--quiet", _COPY_JARS, "-DincludeScope=runtime"),
            f"-Drocketmq.version={self.version}",
            f"-DoutputDirectory={partial}",
        )
        partial.rename(self._jars)

    def compile_drivers(self) -> None:
        self.fetch()
        sources = sorted((INTEROP / "java").glob("*.java"))
        # Some of the jars' manifests name other jars that are not shipped: hence -path.
        warnings = ("-Xlint:all,-path", "-Werror", "-proc:none")
        build_step("javac", *warnings, "-cp", self.classpath, "-d", self.drivers, *sources)


V5 = Release("5.5.0", 513, "org.apache.rocketmq.remoting.protocol")
V4 = Release("4.9.7", 407, "org.apache.rocketmq.common.protocol")
RELEASES = (V5, V4)

GO_CLIENT = BUILD / "go-client"


def build_go_client() -> None:
    build_step("go", "build", "-o", GO_CLIENT, ".", cwd=INTEROP / "go")


_CARGO_TARGET = REPOSITORY / os.environ.get("CARGO_TARGET_DIR", "target")
_GIVEN_PRODUCER = os.environ.get("WAYPOST_PRODUCER")
RUST_PRODUCER = Path(_GIVEN_PRODUCER or _CARGO_TARGET / "debug" / "examples" / "produce").resolve()


def build_rust_producer() -> None:
    if not _GIVEN_PRODUCER:
        build_step("cargo", "build", "--example", "produce", cwd=REPOSITORY)


def waypost_binary() -> Path:
    given = os.environ.get("WAYPOST_BIN")
    if given:
        return Path(shutil.which(given) or given).resolve()
    return _CARGO_TARGET / "release" / "waypost"


def build_waypost() -> None:
    if not os.environ.get("WAYPOST_BIN"):
        build_step("cargo", "build", "--release", cwd=REPOSITORY)


def build_step(*command: str | Path, cwd: Path = INTEROP) -> None:
    """Runs a tool with its output on stderr, since stdout is for results."""
    if subprocess.run(command, cwd=cwd, stdout=sys.stderr, timeout=1800).returncode != 0:
        sys.exit(f"failed: {' '.join(map(str, command))}")
