"""One connection that carries remoting frames."""

import socket
from contextlib import closing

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
        self.write(request.encode())
        return decode(self.read())

    def write(self, frames: bytes) -> None:
        self._stream.sendall(frames)

    def read(self) -> bytes:
        length = self._read_exactly(4)
        return length + self._read_exactly(int.from_bytes(length))

    def is_closed_by_peer(self) -> bool:
        """Waits for the peer's next move, and says whether that was to close."""
        try:
            return not self._reader.read(1)
        except ConnectionResetError:
            return True

    def close(self) -> None:
        self._reader.close()
        self._stream.close()

    def _read_exactly(self, size: int) -> bytes:
        data = self._reader.read(size)
        if len(data) < size:
            raise ConnectionResetError("the peer closed the connection")
        return data


def call_once(port: int, request: Frame) -> Frame:
    with closing(Connection.to_port(port)) as connection:
        return connection.call(request)
