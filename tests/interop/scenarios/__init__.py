"""Every scenario, by the name that `run` takes."""

from collections.abc import Callable
from functools import partial

from harness.toolchain import RELEASES, V4, V5
from harness.trial import Trial
from scenarios.address_map import address_map
from scenarios.admin_tool import admin_tool
from scenarios.agent import agent
from scenarios.agent_timing import agent_load, route_timing, vanish_timing
from scenarios.asking import asking, asking_cost
from scenarios.beside_java import beside_java
from scenarios.broker_faults import broker_faults, graceful_stop
from scenarios.cluster_test import cluster_test
from scenarios.controller_changes import controller_changes
from scenarios.controller_differential import controller_differential
from scenarios.controller_failover import controller_failover
from scenarios.controller_losses import controller_losses
from scenarios.controller_move import controller_move
from scenarios.controller_timing import controller_timing
from scenarios.credentials import credentials
from scenarios.differences import differences
from scenarios.differential import differential
from scenarios.ecosystem import ecosystem
from scenarios.failover import failover
from scenarios.failover_timing import failover_timing
from scenarios.helm_chart import helm_chart
from scenarios.kv_file import kv_file
from scenarios.lifetimes import lifetimes
from scenarios.maintenance import maintenance
from scenarios.messaging import messaging
from scenarios.metrics import metrics
from scenarios.mixed_fleet import mixed_fleet
from scenarios.notifications import notifications
from scenarios.operations import operations
from scenarios.peers import peers
from scenarios.protected import protected
from scenarios.restart import restart
from scenarios.runbooks import runbooks, runbooks_controller, runbooks_security
from scenarios.rust_client import (
    rust_address_server,
    rust_credentials,
    rust_failover,
    rust_producer,
)
from scenarios.status_page import status_page, status_page_controller, status_page_failover
from scenarios.tls import tls

_WITH_REAL_BROKERS = {
    "messaging": messaging,
    "failover": failover,
    "restart": restart,
    "mixed-fleet": mixed_fleet,
    "mqadmin": admin_tool,
    "rust-producer": rust_producer,
    "maintenance": maintenance,
}

SCENARIOS: dict[str, Callable[[Trial], None]] = {
    "differential": differential,
    "differences": differences,
    "kv-file": kv_file,
    "lifetimes": lifetimes,
    "notifications": notifications,
    "cluster-test": cluster_test,
    "tls": tls,
    "agent": agent,
    "rust-failover": rust_failover,
    "rust-credentials": rust_credentials,
    "rust-address-server": rust_address_server,
    "address-map": address_map,
    "credentials": credentials,
    "protected": protected,
    "metrics": metrics,
    "status-page": status_page,
    "beside-java": beside_java,
    "operations": operations,
    "peers": peers,
    **{
        f"{name}-{release.version[0]}": partial(scenario, release=release)
        for name, scenario in _WITH_REAL_BROKERS.items()
        for release in RELEASES
    },
    "graceful-stop": graceful_stop,
    "broker-faults-5": partial(broker_faults, release=V5),
    "controller-differential": controller_differential,
    "controller-failover": controller_failover,
    "controller-move": controller_move,
    "controller-changes": controller_changes,
    "controller-losses": controller_losses,
}

# They measure, take minutes, or need further programs. So they run only by name, or with --long.
LONG_SCENARIOS: dict[str, Callable[[Trial], None]] = {
    "ecosystem": ecosystem,
    "helm-chart": helm_chart,
    "status-page-controller": status_page_controller,
    "runbooks": runbooks,
    "runbooks-controller": runbooks_controller,
    "runbooks-security": runbooks_security,
    "status-page-failover": status_page_failover,
    "mqcontroller-move-dledger": partial(controller_move, alone=True),
    "mqcontroller-move-jraft": partial(controller_move, alone=True, jraft=True),
    "controller-timing": controller_timing,
    "failover-timing": failover_timing,
    "route-timing": route_timing,
    "vanish-timing": vanish_timing,
    "agent-load": agent_load,
    "broker-faults-4": partial(broker_faults, release=V4),
    "broker-faults-timing": partial(broker_faults, release=V5, beside_java=True),
    "asking-5": partial(asking, release=V5),
    "asking-4": partial(asking, release=V4),
    "asking-cost": asking_cost,
}
