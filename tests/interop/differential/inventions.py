"""Random requests, made with no regard to what the servers hold."""

from dataclasses import replace
from random import Random

from differential import universe
from harness.registration import DataVersion, Queues, Registration, StaticMapping
from harness.requests import Code, member_group, request, route
from harness.toolchain import V4, V5
from harness.wire import Frame

_ANCIENT_VERSION = 36
_NAMES = (*universe.NAMES, universe.UNKNOWN)
_CLUSTERS = (*universe.CLUSTERS, universe.UNKNOWN)


def broker(rng: Random) -> Registration:
    address, name = rng.choice(list(universe.NAME_AT.items()))
    topics = {topic: queues(rng) for topic in rng.sample(universe.TOPICS, rng.randint(0, 4))}
    modern = Registration(
        universe.CLUSTER_OF[name],
        name,
        address,
        rng.choice(universe.BROKER_IDS),
        topics,
        mappings={topic: _mapping(rng) for topic in topics if rng.random() < 0.15},
        filter_servers=rng.choice([(), (), (), ("127.0.9.1:1",), ("127.0.9.2:1", "127.0.9.1:1")]),
        data_version=DataVersion(rng.randint(1, 2), state=rng.choice((0, 0, 0, 1))),
        acting_master=rng.random() < 0.6,
        zone=rng.choice((None, *universe.ZONES)),
        timeout_millis=rng.choice((None, 3_600_000)),
    )
    old = replace(modern, mappings={}, acting_master=None, wire_version=V4.wire_version)
    ancient = replace(old, filter_servers=(), wire_version=_ANCIENT_VERSION)
    return rng.choices((modern, old, ancient), weights=(16, 3, 1))[0]


def queues(rng: Random) -> Queues:
    perm = rng.choice((6, 6, 6, 7, 4, 2, 0))
    return Queues(rng.choice((1, 8)), rng.choice((0, 1, 8)), perm, rng.choice((0, 0, 1, 2, 3)))


def edit(rng: Random) -> Frame:
    """A write that both servers treat alike in every state."""
    topic, name = rng.choice(universe.TOPICS), rng.choice(_NAMES)
    namespace = rng.choice(universe.NAMESPACES)
    value = rng.choice(("a:4", "a:8;b:8", 'é"\\\n'))
    return rng.choice(
        [
            request(Code.PUT_KV, namespace=namespace, key=topic, value=value),
            request(Code.DELETE_KV, namespace=namespace, key=topic),
            request(Code.WIPE_WRITE_PERM, brokerName=name),
            request(Code.ADD_WRITE_PERM, brokerName=name),
            request(Code.DELETE_TOPIC, topic=topic, clusterName=rng.choice((None, *_CLUSTERS))),
        ]
    )


def query(rng: Random) -> Frame:
    """A request that changes nothing, of a kind that the survey does not send."""
    topic, someone = rng.choice(universe.TOPICS), broker(rng)
    return rng.choice(
        [
            request(Code.GET_KV, namespace=rng.choice(universe.NAMESPACES), key=topic),
            request(Code.KV_LIST, namespace=universe.UNKNOWN),
            request(Code.CLUSTER_TOPICS, cluster=universe.UNKNOWN),
            request(rng.choice((0, 10, 905, 7777))),
            route(universe.UNKNOWN),
            member_group(universe.UNKNOWN),
            someone.heartbeat(),
            someone.query_data_version(),
            someone.register().with_field("bodyCrc32", "1"),
        ]
    )


def bad_input(rng: Random) -> tuple[Frame, str]:
    """A request that Waypost must refuse, and the word that its remark must have."""
    someone = replace(broker(rng), wire_version=V5.wire_version)
    if rng.random() < 0.2:
        whole = rng.choice((someone.plain_body(), someone.compressed_body()))
        return someone.register(whole[: rng.randrange(1, len(whole) // 2)]), "body"
    frame, required = rng.choice(
        [
            (someone.register(), ("clusterName", "brokerName", "brokerAddr", "brokerId")),
            (someone.unregister(), ("clusterName", "brokerName", "brokerAddr")),
            (someone.heartbeat(), ("clusterName", "brokerAddr")),
            (route("orders"), ("topic",)),
            (request(Code.DELETE_TOPIC), ("topic",)),
            (request(Code.WIPE_WRITE_PERM), ("brokerName",)),
            (request(Code.PUT_KV, namespace="shop", key="k", value="v"), ("key", "value")),
        ]
    )
    missing = rng.choice(required)
    return frame.without_field(missing), missing


def _mapping(rng: Random) -> StaticMapping:
    logical = rng.sample(range(20), rng.randint(1, 3))
    return StaticMapping({queue: n for n, queue in enumerate(logical)}, epoch=rng.randint(1, 9))
