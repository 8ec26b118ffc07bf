"""Chapters on the rules that turn registrations into routes."""

from dataclasses import replace

from harness.registration import DataVersion, Queues, StaticMapping
from harness.requests import ORDER_NAMESPACE, Code, request, route, update_config
from recorder.brokers import TWO_TOPICS, member
from recorder.tape import Tape

_ORDERS = route("orders")


def masters_and_slaves(tape: Tape) -> None:
    master, slave = member("pair", 20), member("pair", 21, 1)
    old_slave = replace(slave, acting_master=None, wire_version=407)
    tape.record("pair_4x_slave_alone", old_slave.register(), "No master to name yet.")
    tape.record("pair_4x_slave_route", _ORDERS, "A 4.x slave's topics are never read.")
    tape.record("pair_prime_slave", slave.register(), "A 5.x slave with the lowest id is prime.")
    tape.record("pair_prime_slave_route", _ORDERS, "Writable, since it does not act as master.")
    lone_topic = replace(master, topics={"orders": Queues()})
    tape.record("pair_single_topic", lone_topic.register(), "A new id needs a full registration.")
    tape.record("pair_master", master.register(), "A master is told of no master.")
    resized = replace(slave, topics={"orders": Queues(1, 1)}, data_version=DataVersion(2))
    tape.record("pair_slave", resized.register(), "The master's address and HA address.")
    tape.record("pair_route", _ORDERS, "The slave's topics are now ignored.")
    tape.record("pair_master_leaves", master.unregister(), "A member remains.")
    tape.record("pair_route_without_master", _ORDERS, "So the queues stay.")
    promoted = replace(slave, id=0)
    tape.record("pair_promotion", promoted.register(), "The slave's address takes id 0.")
    tape.record("pair_route_promoted", _ORDERS, "And is gone from id 1.")
    tape.record("pair_wrong_id_leaves", slave.unregister(), "104 goes by address, not by id.")
    tape.record("pair_route_gone", _ORDERS, "The last member took the topics with it.")
    tape.record("pair_cluster_info_gone", request(Code.CLUSTER_INFO), "And the cluster.")
    other_topics = replace(master, topics={"a": Queues(), "b": Queues()})
    tape.record("pair_returns", other_topics.register(), "The group returns with other topics.")
    tape.record("pair_topics_after_return", request(Code.ALL_TOPICS), "The old ones do not.")
    tape.retire(master)


def data_versions(tape: Tape) -> None:
    broker = replace(member("versions", 22), data_version=DataVersion(5))
    tape.record("version_register", broker.register(), "Counter 5.")
    tape.record("version_heartbeat", broker.heartbeat(), "Renews the lease.")
    others = {
        "same": DataVersion(5),
        "older": DataVersion(4),
        "other_state": DataVersion(5, state=1),
        "other_time": DataVersion(5, timestamp=1),
    }
    for name, version in others.items():
        query = replace(broker, data_version=version).query_data_version()
        tape.record(f"version_query_{name}", query, "Changed unless all three numbers are equal.")
    elsewhere = replace(broker, cluster="west").query_data_version()
    tape.record("version_query_other_cluster", elsewhere, "A lease is by cluster and address.")

    grown = replace(broker, topics={"orders": Queues(16, 16), "refunds": Queues()})
    tape.record("version_same_other_topics", grown.register(), "Other topics, same version.")
    tape.record("version_same_route", _ORDERS, "A known topic is not rewritten.")
    tape.record("version_same_new_route", route("refunds"), "An unknown one is added.")
    increment = replace(broker, topics={"orders": Queues(2, 2)}, data_version=DataVersion(4))
    tape.record("version_increment", increment.register(), "One topic, with an older version.")
    tape.record("version_increment_route", _ORDERS, "Any other version counts as a change.")
    tape.record("version_increment_topics", request(Code.ALL_TOPICS), "No topic was removed.")
    tape.retire(broker)


def state_versions(tape: Tape) -> None:
    holder = replace(member("state", 23), data_version=DataVersion(state=2))
    stale = replace(member("state", 24), data_version=DataVersion(state=1))
    tape.record("state_holder", holder.register(), "State version 2 holds id 0.")
    tape.record("state_stale_rival", stale.register(), "A lower one is refused, with code 0.")
    tape.record("state_route_kept", _ORDERS, "The holder stays.")
    tape.record("state_rival_has_no_lease", stale.query_data_version(), "No body.")
    equal = replace(stale, data_version=holder.data_version, topics={"orders": Queues(1, 1)})
    tape.record("state_equal_rival", equal.register(), "An equal one wins, even with one topic.")
    tape.record("state_route_replaced", _ORDERS, "The rival's address and queues.")
    tape.record("state_holder_leaves", holder.unregister(), "It is no longer in the group.")
    tape.record("state_route_unmoved", _ORDERS, "So nothing changes.")
    tape.retire(equal)


def acting_master(tape: Tape) -> None:
    sync_topic = "rmq_sys_SYNC_BROKER_MEMBER_acting"
    master, first, second = (
        replace(
            member("acting", 30 + broker_id, broker_id),
            topics={**TWO_TOPICS, sync_topic: Queues(1, 1, perm=1)},
            acting_master=True,
        )
        for broker_id in range(3)
    )
    for broker in (master, first, second):
        tape.record(f"acting_register_{broker.id}", broker.register(), "enableActingMaster.")
    tape.record("acting_master_leaves", master.unregister(), "Two slaves remain.")
    tape.record("acting_route_unsupported", _ORDERS, "Read-only, but nobody is shown as 0.")
    tape.record("acting_on", update_config(supportActingMaster=True), "Applies at once.")
    tape.record("acting_route", _ORDERS, "Id 1 is moved to 0.")
    tape.record("acting_route_legacy", replace(_ORDERS, version=317), "In either form.")
    tape.record("acting_sync_route", route(sync_topic), "This topic shows the true ids.")
    group = request(Code.MEMBER_GROUP, clusterName="east", brokerName="acting")
    tape.record("acting_member_group", group, "So does 901.")
    tape.record("acting_add_perm", request(Code.ADD_WRITE_PERM, brokerName="acting"), "Writable.")
    tape.record("acting_route_writable", _ORDERS, "A writable entry has no acting master.")
    changed = replace(first, data_version=DataVersion(2))
    tape.record("acting_prime_slave", changed.register(), "The prime slave rewrites its topics.")
    tape.record("acting_route_prime_slave", _ORDERS, "Without the write bit.")
    tape.record("acting_master_returns", master.register(), "A first registration.")
    tape.record("acting_route_restored", _ORDERS, "Writable, with the true master.")
    tape.record("acting_off", update_config(supportActingMaster=False), "Back to the default.")
    tape.retire(master, first, second)


def zones(tape: Tape) -> None:
    near = replace(member("zone-near", 40), zone="Near", filter_servers=("127.0.1.40:20001",))
    far = replace(member("zone-far", 41), zone="far", filter_servers=("127.0.1.41:20001",))
    nowhere = member("zone-none", 42)
    headless = replace(member("zone-headless", 43, 1), zone="far")
    for broker in (near, far, nowhere):
        tape.record(f"{broker.name}_register".replace("-", "_"), broker.register(), "One master.")
    in_near = replace(route("orders", zone="nEAR"), version=317)
    tape.record("zone_route_unfiltered", _ORDERS, "All three groups, and two filter servers.")
    tape.record("zone_route", in_near, "Case is ignored. Filter servers go with their group.")
    tape.record("zone_route_standard", route("orders", zone="near"), "Java reverts to legacy.")
    tape.record("zone_route_blank", route("orders", zone=" "), "A blank zone filters nothing.")
    mode_off = request(Code.ROUTE, topic="orders", **{"__ZONE_NAME": "near"})
    tape.record("zone_route_mode_off", mode_off, "Nor does a zone without the mode.")
    in_unknown = replace(route("orders", zone="moon"), version=317)
    tape.record("zone_route_empty", in_unknown, "Code 0, with empty lists.")
    tape.record("zone_headless_register", headless.register(), "A group with no master.")
    tape.record("zone_route_headless", in_unknown, "It is kept in every zone.")
    tape.record("zone_cleared", replace(near, zone=None, filter_servers=()).register(), "Unset.")
    tape.record("zone_route_cleared", _ORDERS, "The zone and the filter server are gone.")
    tape.retire(near, far, nowhere, headless)


def order_topics(tape: Tape) -> None:
    broker = member("order", 50)
    key = {"namespace": ORDER_NAMESPACE, "key": "orders"}
    tape.record("order_put", request(Code.PUT_KV, value="order:8", **key), "An order config.")
    tape.record("order_register", broker.register(), "The reply carries the whole namespace.")
    tape.record("order_route_off", _ORDERS, "Not in routes by default.")
    flipped = update_config(orderMessageEnable=True, returnOrderTopicConfigToBroker=False)
    tape.record("order_flip", flipped, "Both switches at once.")
    tape.record("order_route_on", _ORDERS, "With orderTopicConf.")
    tape.record("order_route_other_topic", route("payments"), "This topic has none.")
    tape.record("order_register_unreturned", broker.register(), "No body.")
    tape.record("order_delete", request(Code.DELETE_KV, **key), "Empties the namespace.")
    tape.record("order_route_deleted", _ORDERS, "Without orderTopicConf.")
    defaults = update_config(orderMessageEnable=False, returnOrderTopicConfigToBroker=True)
    tape.record("order_defaults", defaults, "Back to the defaults.")
    tape.retire(broker)


def deletion_by_registration(tape: Tape) -> None:
    broker = member("prune", 51)
    listing = request(Code.ALL_TOPICS)
    tape.record("prune_on", update_config(deleteTopicWithBrokerRegistration=True), "At once.")
    tape.record("prune_register", broker.register(), "orders and payments.")
    others = replace(broker, topics={"orders": Queues(), "refunds": Queues()})
    tape.record("prune_register_others", others.register(), "The same version, less payments.")
    tape.record("prune_topics", listing, "payments is gone.")
    static = replace(
        broker, topics={"prune-static": Queues()}, mappings={"prune-static": StaticMapping({0: 0})}
    )
    tape.record("prune_register_static", static.register(), "A body with a mapping.")
    tape.record("prune_topics_kept", listing, "It removes nothing.")
    tape.record("prune_register_nothing", replace(broker, topics={}).register(), "No topics.")
    tape.record("prune_topics_none", listing, "All are gone.")
    tape.record("prune_off", update_config(deleteTopicWithBrokerRegistration=False), "Default.")
    tape.retire(broker)


def static_topics(tape: Tape) -> None:
    topics = {**TWO_TOPICS, "ledger": Queues(2, 2)}
    left, right = (
        replace(member(name, host), topics=topics, mappings={"ledger": mapping}, zone=name)
        for name, host, mapping in (
            ("left", 52, StaticMapping({0: 0, 1: 1})),
            ("right", 53, StaticMapping({2: 0, 3: 1})),
        )
    )
    ledger = route("ledger")
    tape.record("static_register_left", left.register(), "Logical queues 0 and 1.")
    tape.record("static_register_right", right.register(), "Logical queues 2 and 3.")
    tape.record("static_route", ledger, "Both mappings.")
    zoned = replace(route("ledger", zone="left"), version=317)
    tape.record("static_route_zoned", zoned, "Zones do not filter mappings.")
    moved = replace(left, mappings={"ledger": StaticMapping({0: 0}, epoch=2)})
    tape.record("static_same_version", moved.register(), "A new mapping in the same version.")
    tape.record("static_route_unmoved", ledger, "It is ignored.")
    moved = replace(moved, data_version=DataVersion(2))
    tape.record("static_new_version", moved.register(), "The same mapping in a new version.")
    tape.record("static_route_moved", ledger, "With a new version it is stored.")
    tape.retire(left, right)
