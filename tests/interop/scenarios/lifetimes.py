"""What depends on the clock: leases, idle connections and a graceful shutdown."""

import time

from harness.checks import expect, expect_equal, wait_until
from harness.registration import Registration
from harness.requests import Code, Status, request
from harness.trial import Trial

_LEASE_SECONDS = 3


def lifetimes(trial: Trial) -> None:
    with trial.check("904 and 322 renew a lease, and a silent broker expires"):
        _leases(trial)
    with trial.check("an idle connection is closed, and its broker removed"):
        _idle_connection(trial)
    with trial.check("a graceful shutdown closes idle clients, and serves on"):
        _graceful_shutdown(trial)


def _leases(trial: Trial) -> None:
    server = trial.start_subject({"scanNotActiveBrokerInterval": 100})
    beating, querying, silent = brokers = [
        Registration("east", name, f"127.0.1.{host}:10911", timeout_millis=_LEASE_SECONDS * 1000)
        for host, name in enumerate(("beating", "querying", "silent"), start=1)
    ]
    lines = {broker.name: server.connect() for broker in brokers}
    for broker in brokers:
        lines[broker.name].call(broker.register())
    expect_equal(server.members(silent.name), {0: silent.address}, "the silent group at first")

    two_leases_later = time.monotonic() + 2 * _LEASE_SECONDS

    def renew_until_late() -> bool:
        lines[beating.name].call(beating.heartbeat())
        lines[querying.name].call(querying.query_data_version())
        return time.monotonic() > two_leases_later

    wait_until(renew_until_late, "two leases have passed")
    alive = [broker.name for broker in brokers if server.members(broker.name)]
    expect_equal(alive, [beating.name, querying.name], "the groups that remain")


def _idle_connection(trial: Trial) -> None:
    server = trial.start_subject({"serverChannelMaxIdleTimeSeconds": 2})
    broker = Registration("east", "idle", "127.0.1.1:10911")
    line = server.connect()
    expect_equal(line.call(broker.register()).code, Status.SUCCESS, "the registration")
    expect(line.is_closed_by_peer(), "the server sent something")
    wait_until(lambda: not server.members(broker.name), "the broker is gone")


def _graceful_shutdown(trial: Trial) -> None:
    server = trial.start_subject({"enableShutdownGracefully": True, "shutdownWaitTimeSeconds": 9})
    line = server.connect()
    query = request(Code.CLUSTER_INFO)
    expect_equal(line.call(query).code, Status.SUCCESS, "before the shutdown")
    server.process.ask_to_stop()
    expect(line.is_closed_by_peer(), "the server sent something")
    expect_equal(server.call(query).code, Status.SUCCESS, "the reply to a new client")
