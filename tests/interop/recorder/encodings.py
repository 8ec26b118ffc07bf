"""Chapters on the forms that headers, bodies and strings take."""

from dataclasses import replace

from harness.registration import DataVersion, Queues, StaticMapping
from harness.requests import ORDER_NAMESPACE, Code, member_group, request, route, update_config
from harness.toolchain import RELEASES
from harness.wire import ONEWAY_FLAG, RESPONSE_FLAG, Frame, join_frame
from recorder.brokers import TWO_TOPICS, member
from recorder.tape import Tape

_HANDWRITTEN_HEADERS = {
    "go": '{"code":105,"language":"GO","version":317,"opaque":9001,"flag":0,"remark":"",'
    '"extFields":{"topic":"orders"}}',
    "cpp": '{"code":105,"extFields":{"AccessKey":"","OnsChannel":"ALIYUN","Signature":"c2ln",'
    '"topic":"orders"},"flag":0,"language":"CPP","opaque":9002,"remark":"","version":333}\n',
    "minimal": '{"code":106}',
    "nulls": '{"code":106,"extFields":null,"language":null,"opaque":9004,"remark":null}',
    "spaced": '{ "opaque" : -9005 ,\t"extFields" : { "topic" : "orders" } , "code" : 105 } ',
    "unknown_keys": '{"code":106,"later":{"a":[1,{"b":"}"}]},"opaque":2147483647}',
    "escaped": '{"code":105,"extFields":{"t\\u006fpic":"\\u006Frders"},"opaque":9007}',
    "unquoted_values": '{"code":105,"extFields":{"acceptStandardJsonOnly":true,"n":12,'
    '"topic":"orders"},"opaque":9008}',
}

_ODD_STRINGS = {
    "punctuation": "".join(c for c in map(chr, range(32, 127)) if not c.isalnum()),
    "controls": "".join(map(chr, range(32))) + "\x7f\x80\x85\x9f\xa0",
    "unicode": "é订单\u2028\u2029\ufeff😀",
    "like_json": '{0:"a",1:"b"}',
}


def headers(tape: Tape) -> None:
    broker = member("headers", 2)
    in_binary = {
        "register": broker.register(),
        "route": route("orders"),
        "no_route": route("absent"),
        "cluster_info": request(Code.CLUSTER_INFO),
        "data_version": broker.query_data_version(),
        "unknown_code": Frame(7777),
    }
    for name, frame in in_binary.items():
        tape.record(f"binary_{name}", replace(frame, binary=True), "Java still answers in JSON.")
    for name, header in _HANDWRITTEN_HEADERS.items():
        tape.record_bytes(f"header_{name}", join_frame(header.encode()), "A legal JSON header.")
    tape.record("header_remark", replace(route("orders"), remark="hello"), "Ignored.")
    for code in (0, -1, 905, 7777):
        tape.record(f"unknown_code_{code}", Frame(code), "3, with a leading space in the remark.")

    unanswered = {
        "heartbeat": broker.heartbeat(),
        "data_version": broker.query_data_version(),
        "route": route("orders"),
        "unknown_code": Frame(7777, binary=True),
    }
    for name, frame in unanswered.items():
        tape.record(f"oneway_{name}", replace(frame, flag=ONEWAY_FLAG), "Never answered.")
    stray = Frame(0, flag=RESPONSE_FLAG, opaque=9100).encode()
    tape.record_bytes("stray_response", stray, "A response to nothing is dropped.", answered=False)
    tape.retire(broker)


def registration_bodies(tape: Tape) -> None:
    for release in RELEASES:
        major = release.version[0]
        static = f"static-{major}"
        broker = replace(
            member(f"body-{major}", 3),
            topics={"orders": Queues(8, 8), static: Queues(3, 5, perm=4, flag=1)},
            mappings={static: StaticMapping({0: 0, 2: 1})},
            filter_servers=("127.0.1.3:20001", "127.0.1.3:20002"),
            wire_version=release.wire_version,
            acting_master=False if major == "5" else None,
        )
        plain, compressed = tape.official_bodies(release, broker)
        for form, body in (("plain", plain), ("compressed", compressed)):
            name = f"body_{major}x_{form}"
            frame = broker.register(body, compressed=body is compressed)
            tape.record(name, frame, f"The body was written by {release.version}'s own class.")
            tape.record(f"{name}_route", route(static), "A compressed body has no topicSysFlag.")
            tape.record(f"{name}_version", broker.query_data_version(), "Unchanged.")
            tape.record(f"{name}_unregister", broker.unregister(), "The next is a first again.")

    ancient = replace(member("body-3", 4), wire_version=36, acting_master=None)
    tape.record("body_3x", ancient.register(), "Below version 37 the body is the inner wrapper.")
    tape.record("body_3x_route", route("orders"), "Read all the same.")

    bare = replace(member("body-none", 5), data_version=DataVersion(0, 0, 0))
    tape.record("body_none", bare.register(b""), "No body: no topics, and a zero data version.")
    tape.record("body_none_version", bare.query_data_version(), "Unchanged.")
    sparse = (
        b'{"topicConfigSerializeWrapper":{"dataVersion":{"counter":2,"timestamp":5},"later":[{}],'
        b'"topicConfigTable":{"key":{"topicName":"sparse"},"b":{"topicName":"b","perm":2}}}}'
    )
    tape.record("body_sparse", bare.register(sparse), "Most values are absent.")
    tape.record("body_sparse_route", route("sparse"), "Filed under topicName, with defaults.")
    tape.record("body_sparse_version", bare.query_data_version(), "stateVersion is 0.")
    tape.retire(ancient, bare)


def route_forms(tape: Tape) -> None:
    huge = 2**53 + 1
    master = replace(
        member("forms", 6),
        topics={**TWO_TOPICS, "forms-static": Queues()},
        mappings={"forms-static": StaticMapping({17: 0, 2: 1, 10: 2}, epoch=huge)},
        data_version=DataVersion(huge, -1, 2**63 - 1),
    )
    slaves = [member("forms", 7 + n, broker_id) for n, broker_id in enumerate((17, 2, 10))]
    slaves.append(replace(member("forms", 0, huge), address="[::1]:10911"))
    for broker in (master, *slaves):
        tape.record(f"forms_register_{broker.id}", broker.register(), "Ids that sort oddly.")
    for version in (0, 400, 401, 612):
        frame = replace(route("forms-static"), version=version)
        tape.record(f"forms_route_version_{version}", frame, "Standard JSON from version 401.")
    for name, value in (("true", "true"), ("upper", "TRUE"), ("other", "yes")):
        frame = request(Code.ROUTE, topic="orders", acceptStandardJsonOnly=value)
        tape.record(f"forms_accept_{name}", replace(frame, version=317), "Only true counts.")
    tape.record("forms_member_group", member_group("forms"), "Always the legacy form.")
    tape.record("forms_cluster_info", request(Code.CLUSTER_INFO), "Always the legacy form.")
    tape.record("forms_data_version", master.query_data_version(), "Large numbers stay numbers.")
    tape.retire(*slaves, master)


def odd_strings(tape: Tape) -> None:
    tape.record("odd_order_on", update_config(orderMessageEnable=True), "Shows KV values in 105.")
    for kind, text in _ODD_STRINGS.items():
        broker = replace(
            member(f"n{text}", 12, cluster=f"c{text}"),
            topics={**TWO_TOPICS, text: Queues()},
            zone=f"z{text}",
            filter_servers=(text,),
        )
        key = {"namespace": ORDER_NAMESPACE, "key": text}
        exchanges = {
            "no_route": route(text),
            "kv_put": request(Code.PUT_KV, value=text, **key),
            "kv_get": request(Code.GET_KV, **key),
            "register": broker.register(),
            "standard_route": route(text),
            "legacy_route": replace(route(text), version=317),
            "cluster_info": request(Code.CLUSTER_INFO),
            "all_topics": request(Code.ALL_TOPICS),
            "unregister": broker.unregister(),
            "kv_delete": request(Code.DELETE_KV, **key),
        }
        for name, frame in exchanges.items():
            tape.record(f"odd_{kind}_{name}", frame, f"How {frame.code} treats odd characters.")
    tape.record("odd_order_off", update_config(orderMessageEnable=False), "Back to the default.")
