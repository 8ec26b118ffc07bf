"""A Waypost copies the Java server's routes, and `waypost diff` compares the two."""

import json
import subprocess
from dataclasses import replace

from harness.broker import address_list
from harness.checks import PATIENCE_SECONDS, expect_equal
from harness.nameserver import JavaNameServer, NameServer, Waypost
from harness.registration import DataVersion, Queues, Registration, StaticMapping
from harness.requests import ORDER_NAMESPACE, Code, request
from harness.sandbox import LOOPBACK
from harness.toolchain import waypost_binary
from harness.trial import Trial

_TOPICS = dict.fromkeys(("static", "ordered", *(f"t{n}" for n in range(500))), Queues())
_MASTER = Registration(
    "c",
    "a",
    f"{LOOPBACK}:1",
    topics=_TOPICS,
    mappings={"static": StaticMapping({0: 0, 1: 1})},
    filter_servers=(f"{LOOPBACK}:9",),
    zone="east",
)
_FLEET = (
    _MASTER,
    replace(_MASTER, id=1, address=f"{LOOPBACK}:3", filter_servers=()),
    Registration("c", "masterless", f"{LOOPBACK}:5", id=2, topics=_TOPICS, acting_master=True),
)

_CHORES = {
    **dict.fromkeys(("drain a", "undrain a", "delete-topic t1", "clusters", "route t2"), 0),
    **dict.fromkeys(("kv put n k v", "kv get n k", "kv list n", "kv delete n k"), 0),
    **dict.fromkeys(("config set enableTopicList=false", "config get enableTopicList"), 0),
    **dict.fromkeys(
        ("drain b", "undrain b", "delete-topic none", "kv delete n none", "config set x=1"), 1
    ),
}


def beside_java(trial: Trial) -> None:
    settings = {"supportActingMaster": True, "orderMessageEnable": True}
    java = JavaNameServer(trial.sandbox, settings)
    to_java = java.connect()
    for broker in _FLEET:
        to_java.call(broker.register())
    java.call(request(Code.PUT_KV, namespace=ORDER_NAMESPACE, key="ordered", value="a:4"))
    waypost = Waypost(trial.sandbox, {**settings, "warmStartPeers": java.address})

    with trial.check("a warm start from the Java server gives the same tables"):
        expect_equal(_diff(java, waypost), (0, []), "diff")
        expect_equal(waypost.members("masterless"), {2: f"{LOOPBACK}:5"}, "the true id")

    with trial.check("they still agree once the brokers have registered with both"):
        to_waypost = waypost.connect()
        for broker in reversed(_FLEET):
            to_waypost.call(broker.register())
            expect_equal(_diff(java, waypost), (0, []), "diff")

    with trial.check("diff names the broker, the topic and the order topic that only Java changed"):
        resized = {**_TOPICS, "t7": Queues(read=8)}
        change = replace(_MASTER, topics=resized, zone="west", data_version=DataVersion(counter=2))
        to_java.call(change.register())
        java.call(request(Code.PUT_KV, namespace=ORDER_NAMESPACE, key="new", value="a:1"))
        expect_equal(_diff(java, waypost), (1, ["broker a", "topic t7", "orderTopic new"]), "diff")

    with trial.check("the chores work on both, and fail on what is unknown"):
        for command, status in _CHORES.items():
            arguments = [
                str(waypost_binary()),
                *command.split(),
                "-n",
                address_list((java, waypost)),
            ]
            outcome = subprocess.run(
                arguments, capture_output=True, text=True, timeout=PATIENCE_SECONDS
            )
            expect_equal(
                (outcome.returncode, outcome.stdout.count("failed:")), (status, 2 * status), command
            )


def _diff(*servers: NameServer) -> tuple[int, list[str]]:
    command = [str(waypost_binary()), "diff", "--json", "-n", address_list(servers)]
    outcome = subprocess.run(command, stdout=subprocess.PIPE, timeout=PATIENCE_SECONDS)
    differences = json.loads(outcome.stdout)["differences"]
    return outcome.returncode, [f"{entry['kind']} {entry['name']}" for entry in differences]
