"""Waypost's client, with real brokers, the official consumer and both name servers."""

import json
from http.server import BaseHTTPRequestHandler, HTTPServer
from threading import Thread

from harness.broker import BROKER_NAME, Broker
from harness.checks import expect_equal, expect_in, wait_until
from harness.jvm import STOCK_TLS, Settings
from harness.nameserver import JavaNameServer, NameServer
from harness.registration import Queues, Registration
from harness.rust_producer import RustProducer
from harness.sandbox import LOOPBACK
from harness.toolchain import V5, Release, waypost_binary
from harness.trial import Trial

_OTHER_BROKER = "broker-b"


def rust_producer(trial: Trial, release: Release) -> None:
    waypost, java = trial.start_subject(), JavaNameServer(trial.sandbox, properties=STOCK_TLS)
    Broker(trial.sandbox, release, [waypost, java], properties=STOCK_TLS).await_registration()

    ways: dict[str, tuple[NameServer, Settings]] = {
        "Waypost": (waypost, {}),
        "the Java NameServer, over TLS": (java, {"tls.enable": True}),
    }
    for number, (way, (server, properties)) in enumerate(ways.items()):
        with trial.check(f"1,000 messages to a new topic arrive intact, through {way}"):
            producer = RustProducer(trial.sandbox, server, f"rust{number}", properties)
            producer.send(1000)
            producer.expect_consumed_intact(release, producer.finish())


def rust_failover(trial: Trial) -> None:
    server, topic = trial.start_subject(), "orders"
    victim = Broker(trial.sandbox, V5, [server], topics=[topic])
    Broker(trial.sandbox, V5, [server], {"brokerName": _OTHER_BROKER}, topics=[topic])
    victim.await_registration()
    wait_until(lambda: server.members(_OTHER_BROKER), "the other broker has registered")

    with trial.check("a broker is killed mid-run: sends go on, and none acknowledged is missing"):
        producer = RustProducer(trial.sandbox, server, topic)
        producer.send(900)
        producer.await_receipts(200)
        victim.process.kill()
        producer.send(100)
        receipts = producer.finish()
        takers = [receipt.broker_name for receipt in receipts]
        expect_equal(set(takers[:200]), {BROKER_NAME, _OTHER_BROKER}, "the brokers before")
        expect_equal(set(takers[900:]), {_OTHER_BROKER}, "the brokers after")
        # What the victim acknowledged is in its store.
        victim.start()
        victim.await_registration()
        producer.expect_consumed_intact(V5, receipts)


def rust_credentials(trial: Trial) -> None:
    server = trial.start_subject()
    access_control: Settings = {
        "authenticationEnabled": True,
        "authenticationMetadataProvider": (
            "org.apache.rocketmq.auth.authentication.provider.LocalAuthenticationMetadataProvider"
        ),
        "initAuthenticationUser": json.dumps({"username": "tester", "password": "right"}),
    }
    Broker(trial.sandbox, V5, [server], access_control).await_registration()

    def send_with(secret: str) -> RustProducer:
        keys = {"ACCESS_KEY": "tester", "SECRET_KEY": secret}
        producer = RustProducer(trial.sandbox, server, "guarded", environment=keys)
        producer.send(10)
        return producer

    with trial.check("a broker with access control takes the right signature and no other"):
        send_with("right").finish()
        refused = send_with("wrong").process
        wait_until(lambda: refused.errors.endswith("\n"), "the producer gives up")
        expect_in("code 16", refused.errors)
        expect_equal(refused.output, "", "its receipts")


def rust_address_server(trial: Trial) -> None:
    first, second = trial.start_subject(), JavaNameServer(trial.sandbox)
    for name, server in {"on-first": first, "on-second": second}.items():
        topics = {"orders": Queues(), name: Queues()}
        server.connect().call(Registration("c", name, "127.0.1.1:10911", topics=topics).register())
    fetches: list[str] = []

    class FirstThenSecond(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            self.send_response_only(200)
            self.end_headers()
            self.wfile.write(f"{(second if fetches else first).address}\n".encode())
            fetches.append(self.path)

    port = trial.sandbox.port()
    http = trial.sandbox.cleanup.enter_context(HTTPServer((LOOPBACK, port), FirstThenSecond))
    Thread(target=http.serve_forever).start()
    trial.sandbox.cleanup.callback(http.shutdown)

    with trial.check("the address server's list changes, and a running client follows"):
        domain = f"-Drocketmq.namesrv.domain={LOOPBACK}:{port}"
        command = [str(waypost_binary()), "route", "orders", "--watch", "--json", domain]
        watcher = trial.sandbox.start(command, trial.sandbox.folder("route"))
        wait_until(lambda: len(fetches) == 2, "the list is fetched again")
        first.process.kill()
        watcher.wait_for_output("\n", 2)
        routes = [json.loads(line) for line in watcher.output.splitlines()]
        names = [route["brokerDatas"][0]["brokerName"] for route in routes]
        expect_equal(names, ["on-first", "on-second"], "the routes printed")
        expect_equal(set(fetches), {"/rocketmq/nsaddr"}, "the paths fetched")
