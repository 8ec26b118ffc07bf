"""The chart on a real API server, and what it renders under real brokers, through a rollout."""

import json
import re
import time
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from harness.agent import waypost
from harness.broker import Broker, signing
from harness.checks import expect, expect_equal, expect_in, wait_until
from harness.jvm import STOCK_TLS, Settings
from harness.kubernetes import NAMESPACE, NODE, Cluster
from harness.replica_pair import TOPIC, await_first, start_survivor
from harness.toolchain import REPOSITORY, V5
from harness.trial import Trial
from harness.web import installed
from scenarios.tls import make_certificate

_CHART = REPOSITORY / "dist" / "helm"
_SETS = {"shop": 2, "shop-controller": 3}
_CALLS_WITH_TLS = {"tls.enable": True, "tls.client.authServer": True}
_VALUES = {
    "credentialsSecret": "keys",
    "tlsSecret": "certificate",
    "controller": {"enabled": True, "settings": _CALLS_WITH_TLS},
    "outside": {"enabled": True, "nodePort": 30876, "brokers": {NODE: "outside.example"}},
    "nameServer": {"settings": {"maxTopics": 2_000_000, **_CALLS_WITH_TLS}},
}


def helm_chart(trial: Trial) -> None:
    sandbox, cluster = trial.sandbox, Cluster(trial.sandbox)
    values = sandbox.folder("values") / "values.json"
    values.write_text(json.dumps(_VALUES))
    secrets = sandbox.folder("secrets")

    with trial.check("the chart passes its linter, and dist/kubernetes.yaml is what it renders"):
        cluster.run(
            "helm", "lint", "--strict", _CHART, "-f", values, "--set=monitoring.enabled=true"
        )
        manifest = (REPOSITORY / "dist" / "kubernetes.yaml").read_text()
        expect(manifest.endswith(cluster.run("helm", "template", "waypost", _CHART)), "it is stale")

    with trial.check("its alert rules are valid, and count only this release's pods"):
        text = cluster.run("helm", "template", "shop", _CHART, "--set=monitoring.enabled=true")
        rules = text[text.index("  groups:") :].split("\n---")[0]
        command = [installed("promtool", "prometheus"), "check", "rules", "/dev/stdin"]
        sandbox.start(command, sandbox.folder("promtool")).finish(rules)
        expect_equal(
            re.findall(rf'waypost_\w+\b(?!{{namespace="{NAMESPACE}")', rules), [], "others"
        )

    with trial.check("the API server takes both, under the restricted pod security standard"):
        cluster.run("kubectl", "create", "namespace", NAMESPACE)
        cluster.run(
            "kubectl", "label", "namespace", NAMESPACE, "pod-security.kubernetes.io/warn=restricted"
        )
        make_certificate(secrets, "tls")
        create = ("kubectl", "create", "secret", "generic")
        cluster.run(*create, "keys", "--from-literal=credentials=ops t admin\nfleet s broker")
        files = {"tls.crt": "tls.pem", "tls.key": "tls.key", "ca.crt": "tls.pem"}
        cluster.run(
            *create, "certificate", *(f"--from-file={k}={secrets / v}" for k, v in files.items())
        )
        cluster.run(
            "kubectl",
            "apply",
            "--warnings-as-errors",
            "-f",
            REPOSITORY / "dist" / "kubernetes.yaml",
        )
        notes = cluster.run("helm", "install", "shop", _CHART, "-f", values)

    for name, replicas in _SETS.items():
        for index in range(replicas):
            cluster.start_pod(name, index)
    advice = dict(re.findall(r"^  (\w+)=(.*)$", notes, re.MULTILINE))
    names: Settings = {"jdk.net.hosts.file": str(cluster.hosts)}
    settings: Settings = {
        "namesrvAddr": advice.pop("NAMESRV_ADDR"),
        **advice,
        **dict.fromkeys(("brokerIP1", "brokerIP2", "bindAddress"), NODE),
        "registerNameServerPeriod": 30_000,
        **signing("s"),
    }
    certificate: Settings = {
        **STOCK_TLS,
        "tls.test.mode.enable": False,
        "tls.server.certPath": str(secrets / "tls.pem"),
        "tls.server.keyPath": str(secrets / "tls.key"),
    }
    for _ in range(2):
        Broker(sandbox, V5, [], settings, -1, [TOPIC], {**names, **certificate})
    producer = start_survivor(sandbox, str(settings["namesrvAddr"]), {**names, "poll.millis": 500})

    def groups() -> Any:
        return json.loads(cluster.http("shop-controller-0", "/api/v1/status") or "{}").get(
            "controllerGroups"
        )

    def roll(name: str) -> None:
        container = cluster.get("statefulset", name)["spec"]["template"]["spec"]["containers"][0]
        for index in reversed(range(_SETS[name])):
            cluster.start_pod(name, index)
            time.sleep(container["readinessProbe"]["initialDelaySeconds"])
            expect(bool(cluster.http(f"{name}-{index}", "/readyz")), f"{name}-{index} is not ready")

    with trial.check("brokers that follow the notes are elected, and outside clients get the map"):
        wait_until(
            lambda: [r["inSync"] for g in groups() or () for r in g["replicas"]] == [True] * 2,
            "both are in sync",
        )
        await_first(producer, "sent", time.time())
        outside = ("-n", f"{cluster.addresses['shop-0']}:19876")
        expect_in("outside.example", waypost("route", TOPIC, *outside).stdout)

    with trial.check("the peers ask each other with the Secrets' certificate and key"):
        inside = ("-n", f"{cluster.addresses['shop-0']}:9876")
        wait_until(lambda: waypost("status", *inside).returncode == 0, "there are no problems")

    with trial.check("a rollout with new addresses fails no send, and replaces no master"):
        before, failures = groups(), producer.errors
        with ThreadPoolExecutor() as pool:
            list(pool.map(roll, _SETS))
        await_first(producer, "sent", time.time())
        expect_equal((groups(), producer.errors), (before, failures), "the group and the failures")
        for pod in ("shop-0", "shop-controller-0"):
            memory = re.findall(
                r"^waypost_resident_memory_bytes (\d+)", cluster.http(pod, "/metrics") or "", re.M
            )
            print(f"          {pod} has {int(memory[0]) / 1e6:.0f} MB")
