"""One connection that carries remoting frames."""

import socket
from collections.abc import Sequence
from dataclasses import replace

from harness.checks import PATIENCE_SECONDS
from harness.sandbox import LOOPBACK
from harness.wire import Frame, decode


class Connection:
    def __init__(self, stream: socket.socket) -> None:
        stream.settimeout(PATIENCE_SECONDS)
        stream.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._stream = stream
        self._reader = stream.makefile("rb")

    @classmethod
    def to_port(cls, port: int) -> "Connection":
        return cls(socket.create_connection((LOOPBACK, port), PATIENCE_SECONDS))

    def call(self, request: Frame) -> Frame:
        return self.call_all([request])[0]

    def call_all(self, requests: Sequence[Frame]) -> list[Frame]:
        """Pipelines the requests, and returns their replies in the same order."""
        self.write(b"".join(replace(r, opaque=n).encode() for n, r in enumerate(requests)))
        replies = {reply.opaque: reply for reply in (decode(self.read()) for _ in requests)}
        return [replies[n] for n in range(len(requests))]

    def write(self, frames: bytes) -> None:
        self._stream.sendall(frames)

    def read(self) -> bytes:
        length = self._read_exactly(4)
        return length + self._read_exactly(int.from_bytes(length))

    def close(self) -> None:
        self._reader.close()
        self._stream.close()

    def _read_exactly(self, size: int) -> bytes:
        data = self._reader.read(size)
        if len(data) < size:
            raise ConnectionResetError("the peer closed the connection")
        return data
