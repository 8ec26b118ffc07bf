"""Prometheus's own programs judge the metrics, the alert rules and the dashboard."""

import json
from contextlib import suppress
from string import Template
from urllib.parse import urlencode

from harness.checks import expect_in, wait_until
from harness.controller import Controllers
from harness.nameserver import Waypost
from harness.registration import Queues, Registration
from harness.sandbox import LOOPBACK
from harness.toolchain import INTEROP, REPOSITORY, waypost_binary
from harness.trial import Trial
from harness.web import fetch, installed


def metrics(trial: Trial) -> None:
    port = trial.sandbox.port()
    server = Controllers.of(
        trial.sandbox, Waypost, 1, {"httpListenAddress": f"{LOOPBACK}:{port}"}
    ).servers[0]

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

    with trial.check(
        "each query of the dashboard finds data in a Prometheus that scrapes a loaded server"
    ):
        load = (
            "bench",
            "-n",
            server.address,
            "--beside-real-brokers",
            "--workload=churn",
            "--topics=200",
            "--rate=200",
            "--seconds=120",
        )
        trial.sandbox.start([str(waypost_binary()), *load], trial.sandbox.folder("bench"))
        _check_dashboard(trial, port)


def _check_dashboard(trial: Trial, target: int) -> None:
    folder, port = trial.sandbox.folder("prometheus"), trial.sandbox.port()
    job = {
        "job_name": "waypost",
        "scrape_interval": "1s",
        "static_configs": [{"targets": [f"{LOOPBACK}:{target}"]}],
    }
    (folder / "config.yml").write_text(json.dumps({"scrape_configs": [job]}))
    flags = (
        "--config.file=config.yml",
        "--storage.tsdb.path=data",
        f"--web.listen-address={LOOPBACK}:{port}",
    )
    trial.sandbox.start([installed("prometheus", "prometheus"), *flags], folder)

    def await_data(expression: str) -> None:
        variables = {"namespace": ".*", "job": "waypost", "__rate_interval": "1m"}
        query = urlencode({"query": Template(expression).substitute(variables)})

        def has_data() -> bool:
            with suppress(ConnectionError):
                status, body = fetch(port, f"/api/v1/query?{query}")
                return status == 200 and any(
                    s["value"][1] != "NaN" for s in json.loads(body)["data"]["result"]
                )
            return False

        wait_until(has_data, f"{expression} has data")

    for panel in json.loads((REPOSITORY / "dist" / "grafana-dashboard.json").read_text())["panels"]:
        for query in panel["targets"]:
            await_data(query["expr"])
