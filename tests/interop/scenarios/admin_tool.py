"""The mqadmin commands that talk to a NameServer, each judged by its output or its effect."""

import json
import re

from harness.broker import BROKER_NAME, CLUSTER, Broker
from harness.checks import expect, expect_equal, expect_in, wait_until
from harness.mqadmin import MqAdmin
from harness.requests import ORDER_NAMESPACE, Code, request
from harness.toolchain import Release
from harness.trial import Trial
from harness.wire import quote_bare_keys

_TOPIC = "managed"


def admin_tool(trial: Trial, release: Release) -> None:
    server = trial.start_subject()
    broker = Broker(trial.sandbox, release, [server])
    broker.await_registration()
    admin = MqAdmin(trial.sandbox, release, [server])

    def queues(field: str) -> object:
        return server.route(_TOPIC)["queueDatas"][0][field]

    def all_topics() -> list[str]:
        return sorted(server.call(request(Code.ALL_TOPICS)).json()["topicList"])

    def stored(namespace: str, key: str) -> str | None:
        return server.call(request(Code.GET_KV, namespace=namespace, key=key)).fields.get("value")

    with trial.check(f"clusterList, from mqadmin {release.version}"):
        wait_until(broker.has_statistics, "the broker has figures to list")
        rows = [line.split()[:4] for line in admin.run("clusterList").splitlines()]
        expect([CLUSTER, BROKER_NAME, "0", broker.address] in rows, f"no broker in {rows}")

    with trial.check("updateTopic"):
        admin.run(f"updateTopic -c {CLUSTER} -t {_TOPIC} -r 3 -w 5")
        wait_until(lambda: server.route(_TOPIC), "the topic has a route")
        expect_equal((queues("readQueueNums"), queues("writeQueueNums")), (3, 5), "its queues")

    with trial.check("topicList"):
        expect_equal(sorted(admin.run("topicList").split()), all_topics(), "the list")

    with trial.check("topicRoute"):
        printed = re.sub(r"\s", "", admin.run(f"topicRoute -t {_TOPIC}"))
        route = json.loads(quote_bare_keys(printed))
        expect_equal(route["queueDatas"], server.route(_TOPIC)["queueDatas"], "the queues")
        expect_equal(route["brokerDatas"][0]["brokerAddrs"], {"0": broker.address}, "the group")

    for command, perm in (("wipeWritePerm", 4), ("addWritePerm", 6)):
        with trial.check(command):
            # A broker that has just started may register one more topic meanwhile.
            before, printed = len(all_topics()), admin.run(f"{command} -b {BROKER_NAME}")
            counts = range(before, len(all_topics()) + 1)
            expect(any(f"OK, {count}" in printed for count in counts), f"{counts}: {printed}")
            expect_equal(queues("perm"), perm, "perm")

    with trial.check("updateKvConfig"):
        admin.run("updateKvConfig -s shop -k colour -v red")
        expect_equal(stored("shop", "colour"), "red", "the value")

    with trial.check("deleteKvConfig"):
        admin.run("deleteKvConfig -s shop -k colour")
        expect_equal(stored("shop", "colour"), None, "the value")

    order = f"{BROKER_NAME}:5"
    with trial.check("updateOrderConf"):
        admin.run(f"updateOrderConf -m put -t {_TOPIC} -v {order}")
        expect_equal(stored(ORDER_NAMESPACE, _TOPIC), order, "the order config")

    with trial.check("updateNamesrvConfig"):
        admin.run("updateNamesrvConfig -k orderMessageEnable -v true")
        expect_equal(server.route(_TOPIC).get("orderTopicConf"), order, "orderTopicConf")

    with trial.check("getNamesrvConfig"):
        printed = admin.run("getNamesrvConfig").replace(" ", "")
        expect_in("\norderMessageEnable=true\n", printed)
        expect_in(f"\nlistenPort={server.port}\n", printed)

    with trial.check("deleteTopic"):
        admin.run(f"deleteTopic -c {CLUSTER} -t {_TOPIC}")
        expect_equal(server.route(_TOPIC), None, "the route")
