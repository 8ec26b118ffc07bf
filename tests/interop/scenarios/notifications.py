"""With notifyMinBrokerIdChanged, the NameServer tells a group when its lowest id changes."""

import socket
from contextlib import closing

from harness.checks import PATIENCE_SECONDS, expect_equal
from harness.connection import Connection
from harness.registration import Registration
from harness.sandbox import LOOPBACK, Sandbox
from harness.trial import Trial
from harness.wire import Frame, decode

_NOTIFY_MIN_BROKER_ID_CHANGE = 905


class _Member:
    """Plays a broker, and listens at its address."""

    def __init__(self, sandbox: Sandbox, broker_id: int) -> None:
        port = sandbox.port()
        self._sandbox = sandbox
        self._listener = sandbox.cleanup.enter_context(socket.create_server((LOOPBACK, port)))
        self._listener.settimeout(PATIENCE_SECONDS)
        self._line: Connection | None = None
        self.broker = Registration("east", "a", f"{LOOPBACK}:{port}", broker_id, acting_master=True)

    def expect_notice(self, **fields: str) -> None:
        notice = self._next_frame()
        expect_equal((notice.code, notice.oneway), (_NOTIFY_MIN_BROKER_ID_CHANGE, True), "frame")
        expect_equal(notice.fields, fields, f"the notice to broker {self.broker.id}")

    def _next_frame(self) -> Frame:
        """A server is free to keep its connection, or to make one for each notice."""
        if self._line is not None:
            try:
                return decode(self._line.read())
            except ConnectionResetError:
                pass
        line = Connection(self._listener.accept()[0])
        self._line = self._sandbox.cleanup.enter_context(closing(line))
        return decode(line.read())


def notifications(trial: Trial) -> None:
    # The members take every frame for a notice, so they must not be asked.
    server = trial.start_subject({"notifyMinBrokerIdChanged": True, "brokerSilenceMillis": 0})
    master, first, second = (_Member(trial.sandbox, broker_id) for broker_id in range(3))
    master_line = server.connect()
    for slave in (first, second):
        server.connect().call(slave.broker.register())

    with trial.check("slaves are told when a master arrives"):
        master_line.call(master.broker.register())
        for slave in (first, second):
            slave.expect_notice(
                minBrokerId="0",
                minBrokerAddr=master.broker.address,
                haBrokerAddr=master.broker.ha_address,
            )

    with trial.check("slaves are told when the master's connection closes"):
        master_line.close()
        for slave in (first, second):
            slave.expect_notice(
                minBrokerId="1",
                minBrokerAddr=first.broker.address,
                offlineBrokerAddr=master.broker.address,
            )
