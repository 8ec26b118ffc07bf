"""The requests that a NameServer answers."""

from enum import IntEnum

from harness.jvm import java_text, properties_text
from harness.wire import Frame


class Code(IntEnum):
    PUT_KV = 100
    GET_KV = 101
    DELETE_KV = 102
    REGISTER_BROKER = 103
    UNREGISTER_BROKER = 104
    ROUTE = 105
    CLUSTER_INFO = 106
    WIPE_WRITE_PERM = 205
    ALL_TOPICS = 206
    DELETE_TOPIC = 216
    REGISTER_TOPIC = 217
    KV_LIST = 219
    CLUSTER_TOPICS = 224
    SYSTEM_TOPICS = 304
    UNIT_TOPICS = 311
    UNIT_SUB_TOPICS = 312
    UNIT_SUB_ONLY_TOPICS = 313
    UPDATE_CONFIG = 318
    GET_CONFIG = 319
    QUERY_DATA_VERSION = 322
    ADD_WRITE_PERM = 327
    MEMBER_GROUP = 901
    HEARTBEAT = 904


class Status(IntEnum):
    SUCCESS = 0
    SYSTEM_ERROR = 1
    TOPIC_NOT_EXIST = 17


ORDER_NAMESPACE = "ORDER_TOPIC_CONFIG"


def request(code: int, body: bytes = b"", /, **fields: str | int | bool | None) -> Frame:
    """A request as a 5.x Java client writes it. A field that is None is left out."""
    texts = {key: java_text(value) for key, value in fields.items() if value is not None}
    return Frame(code, texts, body)


def route(topic: str, zone: str | None = None) -> Frame:
    zone_fields = {} if zone is None else {"__ZONE_MODE": "true", "__ZONE_NAME": zone}
    return request(Code.ROUTE, topic=topic, **zone_fields)


def member_group(broker_name: str) -> Frame:
    return request(Code.MEMBER_GROUP, clusterName="echoed", brokerName=broker_name)


def update_config(**settings: str | int | bool) -> Frame:
    return request(Code.UPDATE_CONFIG, properties_text(settings).encode())
