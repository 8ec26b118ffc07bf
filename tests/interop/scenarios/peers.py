"""Two peers, of which each real broker reaches only one, under a producer and a consumer."""

import json
import subprocess

from harness.balancer import Balancer
from harness.broker import Broker, address_list
from harness.checks import PATIENCE_SECONDS, expect, expect_equal, wait_until
from harness.clients import JavaClient, messages
from harness.nameserver import NameServer, Waypost
from harness.requests import ORDER_NAMESPACE, Code, request
from harness.toolchain import V5, waypost_binary
from harness.trial import Trial

_TOPIC = "orders"


def peers(trial: Trial) -> None:
    sandbox = trial.sandbox
    settings = {"orderMessageEnable": True, "waitSecondsForService": 0}
    producers, consumers = servers = [Waypost(sandbox, settings) for _ in range(2)]
    for server in servers:
        server.restart({"warmStartPeers": address_list(servers)})
    balancer = Balancer(sandbox, consumers.port)
    brokers = [
        Broker(sandbox, V5, [], {"brokerName": name, "namesrvAddr": address}, topics=[_TOPIC])
        for name, address in (("listing", producers.address), ("balanced", balancer.address))
    ]
    for broker in brokers:
        broker.process.wait_for_output("boot success")

    with trial.check("both servers serve both brokers, and each names the one that it misses"):
        wait_until(lambda: all(len(_groups(s)) == 2 for s in servers), "both have both")
        expect_equal([_missing(s) for s in servers], [["balanced"], ["listing"]], "problems")
    whole = producers.route(_TOPIC)
    client = JavaClient(V5)
    producer = client.start(sandbox, "stream", producers.address, _TOPIC)
    producer.wait_for_output("sent ", times=50)

    with trial.check("a broker that is cut off from the consumer's server stays in both routes"):
        balancer.move_to(producers.port)

        def has_moved() -> bool:
            expect_equal([s.route(_TOPIC) for s in servers], [whole] * 2, "routes")
            return _missing(producers) == [] and _missing(consumers) == ["balanced", "listing"]

        wait_until(has_moved, "it has registered with the other server")

    with trial.check("a server that was down has the new order topic value and all routes at once"):
        consumers.process.stop()
        change = request(Code.PUT_KV, namespace=ORDER_NAMESPACE, key="listing", value="listing:1")
        producers.call(change)
        consumers.start()
        expect_equal(consumers.route("listing").get("orderTopicConf"), "listing:1", "the value")
        expect_equal(consumers.route(_TOPIC), whole, "the route")

    with trial.check("no send failed, and no message waits"):
        sent = messages(producer.finish(), "sent")
        expect(all(broker.message_count(_TOPIC) for broker in brokers), "a broker got nothing")
        client.expect_to_consume(sandbox, consumers, _TOPIC, sent)

    with trial.check("a killed broker leaves both servers"):
        brokers[0].process.kill()
        wait_until(lambda: all(_groups(s) == ["balanced"] for s in servers), "it has left")


def _groups(server: NameServer) -> list[str]:
    route = server.route(_TOPIC) or {"queueDatas": []}
    return [entry["brokerName"] for entry in route["queueDatas"]]


def _missing(server: NameServer) -> list[str]:
    command = [str(waypost_binary()), "status", "--json", "-n", server.address]
    outcome = subprocess.run(command, stdout=subprocess.PIPE, timeout=PATIENCE_SECONDS)
    problems = json.loads(outcome.stdout)[0]["result"]
    kinds = ("broker_missing", "broker_disconnected")
    return sorted(problem["subject"] for problem in problems if problem["kind"] in kinds)
