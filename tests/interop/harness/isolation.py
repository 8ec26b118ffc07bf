"""Moves the suite into a network namespace that has only loopback."""

import ctypes
import fcntl
import os
import shutil
import socket
import struct
import subprocess
import sys

_MARKER = "WAYPOST_INTEROP_ISOLATED"
_UNSHARE = ("unshare", "--net", "--map-root-user")
_SIOCSIFFLAGS = 0x8914
_IFF_UP = 0x1
_CLONE_NEWNET = 0x40000000


def is_isolated() -> bool:
    return _MARKER in os.environ


def isolate() -> None:
    """Starts this program again in a new namespace; there, or if none is allowed, returns."""
    if is_isolated():
        _bring_up_loopback()
    elif _namespaces_allowed():
        command = [*_UNSHARE, sys.executable, *sys.orig_argv[1:]]
        os.execvpe(command[0], command, {**os.environ, _MARKER: "1"})
    else:
        print("warning: no network namespace is allowed here; using the host's", file=sys.stderr)


def take_own_network() -> None:
    """Moves an isolated process into a further namespace, where no port is taken."""
    if ctypes.CDLL(None, use_errno=True).unshare(_CLONE_NEWNET) != 0:
        raise OSError(ctypes.get_errno(), "cannot make a network namespace")
    _bring_up_loopback()


def _namespaces_allowed() -> bool:
    if shutil.which("unshare") is None:
        return False
    return subprocess.run([*_UNSHARE, "true"], capture_output=True).returncode == 0


def _bring_up_loopback() -> None:
    with socket.socket() as handle:
        fcntl.ioctl(handle, _SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", _IFF_UP))
