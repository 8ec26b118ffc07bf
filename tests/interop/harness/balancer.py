"""One address in front of several name servers, as a load balancer or a Kubernetes Service is."""

import socket
from contextlib import suppress
from threading import Thread

from harness.sandbox import LOOPBACK, Sandbox


class Balancer:
    def __init__(self, sandbox: Sandbox, port: int) -> None:
        self._port = port
        self._open: list[socket.socket] = []
        self._listener = socket.create_server((LOOPBACK, sandbox.port()))
        self.address = f"{LOOPBACK}:{self._listener.getsockname()[1]}"
        sandbox.cleanup.callback(self._stop)
        Thread(target=self._accept, daemon=True).start()

    def move_to(self, port: int) -> None:
        """Ends all connections, and sends new ones to this port."""
        self._port = port
        while self._open:
            with self._open.pop() as end, suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)

    def _stop(self) -> None:
        with self._listener:
            self._listener.shutdown(socket.SHUT_RDWR)
        self.move_to(self._port)

    def _accept(self) -> None:
        with suppress(OSError):
            while True:
                near = self._listener.accept()[0]
                with suppress(ConnectionRefusedError):
                    far = socket.create_connection((LOOPBACK, self._port))
                    self._open += (near, far)
                    for ends in ((near, far), (far, near)):
                        Thread(target=_relay, args=ends, daemon=True).start()


def _relay(source: socket.socket, target: socket.socket) -> None:
    with suppress(OSError):
        while data := source.recv(65536):
            target.sendall(data)
        target.shutdown(socket.SHUT_WR)
