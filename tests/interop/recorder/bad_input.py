"""Chapters on requests that are wrong, and on what Java gets wrong.

These come last, and name their own brokers, because some leave debris in the Java server.
"""

from dataclasses import replace

from harness.registration import Queues, StaticMapping
from harness.requests import Code, request, route
from recorder.brokers import TWO_TOPICS, member
from recorder.tape import Tape


def fields_and_bodies(tape: Tape) -> None:
    broker = member("bad", 70)
    good, zipped = broker.register(), broker.compressed_body()
    wrong = {
        "crc": good.with_field("bodyCrc32", "1"),
        "register_not_json": broker.register(b"not json"),
        "register_cut_json": broker.register(broker.plain_body()[:-9]),
        "register_not_zlib": broker.register(compressed=True),
        "register_cut_zlib": broker.register(zipped[: len(zipped) // 2], compressed=True),
        "register_no_broker_id": good.without_field("brokerId"),
        "register_wordy_broker_id": good.with_field("brokerId", "zero"),
        "register_no_cluster": good.without_field("clusterName"),
        "route_no_topic": request(Code.ROUTE, other="x"),
        "route_no_fields": request(Code.ROUTE),
        "route_empty_topic": route(""),
        "kv_put_no_namespace": request(Code.PUT_KV, key="k", value="v"),
        "kv_put_no_key": request(Code.PUT_KV, namespace="bad", value="v"),
        "kv_put_no_value": request(Code.PUT_KV, namespace="bad", key="k"),
        "kv_get_no_key": request(Code.GET_KV, namespace="bad"),
        "kv_list_no_namespace": request(Code.KV_LIST),
        "data_version_no_body": replace(broker.query_data_version(), body=b""),
        "data_version_not_json": replace(broker.query_data_version(), body=b"not json"),
        "register_topic_no_body": request(Code.REGISTER_TOPIC, topic="bad"),
        "register_topic_not_json": request(Code.REGISTER_TOPIC, b"not json", topic="bad"),
        "delete_topic_no_topic": request(Code.DELETE_TOPIC),
        "wipe_no_broker_name": request(Code.WIPE_WRITE_PERM),
        "cluster_topics_no_cluster": request(Code.CLUSTER_TOPICS, clusterName="east"),
        "member_group_no_broker_name": request(Code.MEMBER_GROUP, clusterName="east"),
        "heartbeat_no_address": broker.heartbeat().without_field("brokerAddr"),
        "config_escape": request(Code.UPDATE_CONFIG, b"orderMessageEnable=\\uZZZZ"),
    }
    for name, frame in wrong.items():
        tape.record(f"bad_{name}", frame, f"{frame.code} with a missing or unreadable part.")
    tape.record("bad_changed_nothing", request(Code.CLUSTER_INFO), "Still no broker.")
    tape.record("unchecked_crc", good.with_field("bodyCrc32", "0"), "Zero skips the check.")
    tape.retire(broker)


def upstream_faults(tape: Tape) -> None:
    honest = member("fault-zlib", 71)
    unflagged = honest.register(honest.compressed_body())
    tape.record("fault_unflagged_zlib", unflagged, "What a 5.x broker sends; Java rejects it.")
    tape.retire(honest)

    static = replace(
        member("fault-static", 72),
        topics={**TWO_TOPICS, "reused": Queues()},
        mappings={"reused": StaticMapping({0: 0})},
    )
    tape.record("fault_mapping_register", static.register(), "A static topic.")
    tape.record("fault_mapping_delete", request(Code.DELETE_TOPIC, topic="reused"), "Deleted.")
    tape.record("fault_mapping_recreate", replace(static, mappings={}).register(), "Now plain.")
    tape.record("fault_mapping_route", route("reused"), "Java still shows the old mapping.")
    tape.retire(static)

    lone = replace(member("fault-lone", 73), topics={"orders": Queues()})
    tape.record("fault_rejected_register", lone.register(), "The single-topic rule.")
    tape.record("fault_rejected_cluster_info", request(Code.CLUSTER_INFO), "An empty group.")
