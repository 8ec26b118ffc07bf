"""Prometheus's own tool judges the metrics and the alert rules."""

from harness.checks import expect_in
from harness.nameserver import Waypost
from harness.registration import Queues, Registration
from harness.sandbox import LOOPBACK
from harness.toolchain import INTEROP, REPOSITORY
from harness.trial import Trial
from harness.web import fetch, installed


def metrics(trial: Trial) -> None:
    port = trial.sandbox.port()
    server = Waypost(trial.sandbox, {"httpListenAddress": f"{LOOPBACK}:{port}"})

    def promtool(*arguments: str, stdin: str = "") -> None:
        command = [installed("promtool", "prometheus"), *arguments]
        trial.sandbox.start(command, trial.sandbox.folder("promtool")).finish(stdin)

    with trial.check("promtool accepts the metrics of an idle server and of a used one"):
        promtool("check", "metrics", stdin=fetch(port, "/metrics")[1])
        topics = dict.fromkeys(("orders", "refunds"), Queues())
        server.connect().call(Registration("c", "a", f"{LOOPBACK}:1", topics=topics).register())
        server.route("orders")
        _, text = fetch(port, "/metrics")
        expect_in('waypost_requests_total{code="105",result="success"} 1\n', text)
        promtool("check", "metrics", stdin=text)

    with trial.check("each alert fires on its fault, and none on healthy servers"):
        promtool("check", "rules", str(REPOSITORY / "dist" / "alerts.yml"))
        promtool("test", "rules", str(INTEROP / "scenarios" / "alerts_test.yml"))
