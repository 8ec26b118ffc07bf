"""Real brokers and `mqadmin` with the right key, a wrong one and none, on both ports."""

import json
from typing import Any

from harness.broker import BROKER_NAME, CLUSTER, Broker, signing
from harness.checks import expect_equal, expect_in, wait_until
from harness.controller import Controllers
from harness.jvm import Settings
from harness.mqadmin import MqAdmin
from harness.nameserver import Waypost
from harness.sandbox import LOOPBACK
from harness.toolchain import V5
from harness.trial import Trial
from harness.web import fetch

# Enough to make a registration that is checked off the workers.
_TOPICS = [f"topic{number}" for number in range(200)]


def credentials(trial: Trial) -> None:
    sandbox = trial.sandbox
    keys, http_port = sandbox.folder("keys") / "keys", sandbox.port()
    keys.write_text("fleet broker-secret broker\nops admin-secret admin\n")
    settings = {"credentialsFile": str(keys), "httpListenAddress": f"{LOOPBACK}:{http_port}"}
    controllers = Controllers.of(sandbox, Waypost, 1, settings)
    server = controllers.servers[0]

    def unauthorized() -> Any:
        return json.loads(fetch(http_port, "/api/v1/clients")[1])["unauthorized"]

    with trial.check(
        "a broker with the right key is elected and registers, and nothing is refused"
    ):
        elected: Settings = {"enableControllerMode": True, "controllerAddr": controllers.addresses}
        right = Broker(sandbox, V5, [server], {**elected, **signing("broker-secret")}, -1, _TOPICS)
        wait_until(lambda: server.members(BROKER_NAME) == {0: right.address}, "it is the master")
        expect_equal(unauthorized(), [], "requests without credentials")

    def expect_refusal(own: Settings, cause: str) -> None:
        broker = Broker(sandbox, V5, [server], {"brokerName": "stranger", **own})
        wait_until(
            lambda: any(e["code"] == 103 and e["cause"].endswith(cause) for e in unauthorized()),
            cause,
        )
        broker.process.kill()
        expect_equal(server.members("stranger"), {}, "its group")

    with trial.check("brokers with a wrong key and with none are refused"):
        expect_refusal(signing("guessed"), 'the secret of the key "fleet"')
        expect_refusal({}, "it is not signed")

    with trial.check("mqadmin needs the right key for a change, and none to read"):
        change = "updateKvConfig -s space -k key -v value"
        for key in (None, ("ops", "guessed"), ("fleet", "broker-secret")):
            expect_in(
                "CODE: 16",
                MqAdmin(sandbox, V5, [server], key_and_secret=key).attempt(change).errors,
            )
        # It adds its zone to a request after it has signed.
        zone: Settings = {"rocketmq.zone": "east", "rocketmq.zone.mode": True}
        admin = MqAdmin(sandbox, V5, [server], zone, key_and_secret=("ops", "admin-secret"))
        expect_in("success", admin.run(change))
        expect_in("credentialsFile", admin.run(f"getControllerConfig -a {controllers.addresses}"))
        expect_in(CLUSTER, MqAdmin(sandbox, V5, [server]).run("topicRoute -t topic0"))
