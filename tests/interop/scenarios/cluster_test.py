"""With clusterTest, a topic that is unknown here is looked up in the product environment."""

from dataclasses import replace
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from threading import Thread

from harness.checks import expect_equal, wait_until
from harness.nameserver import JavaNameServer, NameServer
from harness.registration import Queues, Registration
from harness.sandbox import LOOPBACK, Sandbox
from harness.trial import Trial

_ENVIRONMENT = "live"


class _QuietFiles(SimpleHTTPRequestHandler):
    def log_message(self, format: str, *args: object) -> None:
        pass


def cluster_test(trial: Trial) -> None:
    product = JavaNameServer(trial.sandbox)
    remote = Registration(
        "east", "remote", "127.0.1.1:10911", topics={"remote": Queues(), "both": Queues()}
    )
    product.connect().call(remote.register())
    server = trial.start_subject(
        {"clusterTest": True, "productEnvName": _ENVIRONMENT},
        {"rocketmq.namesrv.domain": _start_address_server(trial.sandbox, product)},
    )

    with trial.check("a miss is answered by the Java server that the address server names"):
        wait_until(lambda: server.route("remote"), "the route is forwarded")
        expect_equal(server.route("remote"), product.route("remote"), "the route")
        expect_equal(server.route("nowhere"), None, "a topic that neither has")

    with trial.check("cluster-test-only-for-routes: a broker can register, and its route wins"):
        topics = {"local": Queues(), "both": Queues()}
        local = replace(remote, name="local", address="127.0.1.2:10911", topics=topics)
        server.connect().call(local.register())
        names = [group["brokerName"] for group in server.route("both")["brokerDatas"]]
        expect_equal(names, [local.name], "the groups in the route")


def _start_address_server(sandbox: Sandbox, product: NameServer) -> str:
    root = sandbox.folder("address-server")
    (root / "rocketmq").mkdir()
    (root / "rocketmq" / f"nsaddr-{_ENVIRONMENT}").write_text(f"{product.address}\n")
    port = sandbox.port()
    handler = partial(_QuietFiles, directory=str(root))
    http = sandbox.cleanup.enter_context(HTTPServer((LOOPBACK, port), handler))
    Thread(target=http.serve_forever).start()
    sandbox.cleanup.callback(http.shutdown)
    return f"{LOOPBACK}:{port}"
