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
        _fetch_jars(INTEROP, self._jars, f"-Drocketmq.version={self.version}")

    def compile_drivers(self) -> None:
        self.fetch()
        _compile(INTEROP / "java", self.classpath, self.drivers)


V5 = Release("5.5.1", 515, "org.apache.rocketmq.remoting.protocol")
V4 = Release("4.9.7", 407, "org.apache.rocketmq.common.protocol")
RELEASES = (V5, V4)


@dataclass(frozen=True)
class JavaProgram:
    """One of `ecosystem/`, with jars of its own and perhaps a driver."""

    name: str

    @property
    def classpath(self) -> str:
        return f"{BUILD / self.name / 'jars'}/*"

    @property
    def drivers(self) -> Path:
        return BUILD / self.name / "drivers"

    def compile_drivers(self) -> None:
        _fetch_jars(ECOSYSTEM / self.name, BUILD / self.name / "jars")
        _compile(ECOSYSTEM / self.name, self.classpath, self.drivers)


@dataclass(frozen=True)
class PythonProgram:
    """Each has an environment of its own, since both packages are imported as `rocketmq`."""

    name: str
    requirement: str

    @property
    def command(self) -> list[str]:
        return [str(BUILD / self.name / "bin" / "python"), str(ECOSYSTEM / f"{self.name}.py")]

    def install(self) -> None:
        build_step(sys.executable, "-m", "venv", BUILD / self.name)
        build_step(BUILD / self.name / "bin" / "pip", "install", "--quiet", self.requirement)


ECOSYSTEM = INTEROP / "ecosystem"
PROXY, GRPC_JAVA, SPRING = map(JavaProgram, ("proxy", "grpc-java", "spring"))
SPRING_LOADER = JavaProgram("spring-loader")
GRPC_PYTHON = PythonProgram("grpc_python", "rocketmq-python-client==5.1.2")
CPP = PythonProgram("cpp_binding", "rocketmq==0.4.4")


def fetch_ecosystem() -> None:
    for java in (PROXY, GRPC_JAVA, SPRING, SPRING_LOADER):
        java.compile_drivers()
    for python in (GRPC_PYTHON, CPP):
        python.install()


def _fetch_jars(project: Path, jars: Path, *flags: str) -> None:
    if jars.exists():
        return
    # Renamed when complete, so that an interrupted download is never taken for a whole one.
    partial = jars.with_suffix(".partial")
    maven = ("mvn", "--batch-mode", "--quiet", _COPY_JARS, "-DincludeScope=runtime")
    build_step(*maven, *flags, f"-DoutputDirectory={partial}", cwd=project)
    partial.rename(jars)


def _compile(folder: Path, classpath: str, output: Path) -> None:
    # Some jars' manifests and annotations name jars that are not shipped: hence the exceptions.
    warnings = ("-Xlint:all,-path,-classfile", "-Werror", "-proc:none")
    if sources := sorted(folder.glob("*.java")):
        build_step("javac", *warnings, "-cp", classpath, "-d", output, *sources)


GO_CLIENT = BUILD / "go-client"


def build_go_client() -> None:
    build_step("go", "build", "-o", GO_CLIENT, ".", cwd=INTEROP / "go")


_CARGO_TARGET = REPOSITORY / os.environ.get("CARGO_TARGET_DIR", "target")
_GIVEN_PRODUCER = os.environ.get("WAYPOST_PRODUCER")
RUST_PRODUCER = Path(_GIVEN_PRODUCER or _CARGO_TARGET / "debug" / "examples" / "produce").resolve()


def build_rust_producer() -> None:
    if not _GIVEN_PRODUCER:
        build_step("cargo", "build", "--example", "produce", cwd=REPOSITORY)


AGENT = _CARGO_TARGET / "waypost-agent.jar"


def build_agent() -> None:
    build_step(REPOSITORY / "agent" / "build", cwd=REPOSITORY)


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
