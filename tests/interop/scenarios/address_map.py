"""A broker behind NAT, with clients inside and in a namespace outside."""

import subprocess

from harness.broker import Broker
from harness.checks import expect_equal, wait_until
from harness.clients import JavaClient, messages
from harness.far_host import NEAR, FarHost
from harness.nameserver import Waypost
from harness.toolchain import V5
from harness.trial import Trial
from harness.web import installed

# The far host has no route to it.
_PRIVATE = "198.19.0.1"
_PUBLISHED_NAME_SERVER, _PUBLISHED_BROKER = 30876, 30911
_TOPIC = "orders"


def address_map(trial: Trial) -> None:
    sandbox, far_host = trial.sandbox, FarHost(trial.sandbox)
    subprocess.run(["ip", "address", "add", _PRIVATE, "dev", "near"], check=True)
    map_file, extra_port = sandbox.folder("map") / "address-map", sandbox.port()
    map_file.touch()
    settings = {"bindAddress": "0.0.0.0", "brokerAddressMapFile": str(map_file)}
    server = Waypost(sandbox, {**settings, "extraListenPorts": extra_port})
    broker = Broker(
        sandbox, V5, [server], {"brokerIP1": _PRIVATE, "bindAddress": _PRIVATE}, topics=[_TOPIC]
    )

    nft = installed("nft", "nftables")
    rules = f"""table ip published {{ chain ports {{
        type nat hook prerouting priority -100;
        ip daddr {NEAR} tcp dport {_PUBLISHED_NAME_SERVER} dnat to {_PRIVATE}:{extra_port};
        ip daddr {NEAR} tcp dport {_PUBLISHED_BROKER} dnat to {_PRIVATE}:{broker.port};
    }}; }}\n"""
    subprocess.run([nft, "-f", "-"], input=rules.encode(), check=True)
    sandbox.cleanup.callback(subprocess.run, [nft, "delete", "table", "ip", "published"])
    broker.process.wait_for_output("boot success")
    wait_until(lambda: server.route(_TOPIC), "the broker has registered")
    inside, outside = JavaClient(V5), JavaClient(V5, launcher=far_host.launcher)
    published = f"{NEAR}:{_PUBLISHED_NAME_SERVER}"

    with trial.check("without the map, a client outside finds the route and cannot send"):
        producer = outside.start(sandbox, "produce", published, _TOPIC, "1")
        wait_until(lambda: f"{_PRIVATE}:{broker.port}" in producer.errors, "it names the broker")
        expect_equal(producer.output, "", "what it sent")

    with trial.check("with the map, a client outside sends, and one inside consumes"):
        map_file.write_text(f"port:{extra_port} {_PRIVATE} {NEAR}:{_PUBLISHED_BROKER}\n")
        wait_until(lambda: "is now in use" in server.process.errors, "the map is read")
        sent = messages(outside.start(sandbox, "produce", published, _TOPIC, "50").finish(), "sent")
        expect_equal(len(sent), 50, "messages acknowledged")
        inside.expect_to_consume(sandbox, server, _TOPIC, sent)

    with trial.check("and the other way round"):
        sent = inside.produce(sandbox, server, "replies", 50)
        wait_until(lambda: server.route("replies"), "the topic has a route")
        consumer = outside.start(sandbox, "consume", published, "replies", "50")
        expect_equal(messages(consumer.finish(), "received"), sent, "messages received")
