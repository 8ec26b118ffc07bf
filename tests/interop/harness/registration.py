"""What a broker tells a NameServer, for tests that play the broker themselves."""

import zlib
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from harness.requests import Code, request
from harness.toolchain import V5
from harness.wire import Frame, compact_json, sized

FIRST_VERSION_WITH_OUTER_BODY = 37
FIRST_VERSION_WITH_MAPPINGS = 413


@dataclass(frozen=True)
class Queues:
    read: int = 4
    write: int = 4
    perm: int = 6
    flag: int = 0

    def as_json(self) -> dict[str, object]:
        return {
            "perm": self.perm,
            "readQueueNums": self.read,
            "topicSysFlag": self.flag,
            "writeQueueNums": self.write,
        }


@dataclass(frozen=True)
class DataVersion:
    counter: int = 1
    state: int = 0
    timestamp: int = 1_760_000_000_000

    def as_json(self) -> dict[str, int]:
        return {"counter": self.counter, "stateVersion": self.state, "timestamp": self.timestamp}


@dataclass(frozen=True)
class StaticMapping:
    """Which of a static topic's logical queues live on a broker, and as which physical ones."""

    queues: Mapping[int, int]
    epoch: int = 1

    def as_json(self, topic: str, broker_name: str) -> dict[str, object]:
        return {
            "bname": broker_name,
            "currIdMap": dict(self.queues),
            "dirty": False,
            "epoch": self.epoch,
            "scope": "__global__",
            "topic": topic,
            "totalQueues": 32,
        }


@dataclass(frozen=True)
class Registration:
    cluster: str
    name: str
    address: str
    id: int = 0
    topics: Mapping[str, Queues] = field(default_factory=dict)
    mappings: Mapping[str, StaticMapping] = field(default_factory=dict)
    filter_servers: tuple[str, ...] = ()
    data_version: DataVersion = field(default_factory=DataVersion)
    acting_master: bool | None = False
    zone: str | None = None
    timeout_millis: int | None = None
    wire_version: int = V5.wire_version

    @property
    def ha_address(self) -> str:
        host, port = self.address.rsplit(":", 1)
        return f"{host}:{int(port) + 1}"

    def register(self, body: bytes | None = None, *, compressed: bool = False) -> Frame:
        """The 103. `compressed` only sets the flag, since real brokers can get it wrong."""
        body = self.plain_body() if body is None else body
        return self._request(
            Code.REGISTER_BROKER,
            body,
            haServerAddr=self.ha_address,
            compressed=compressed,
            bodyCrc32=zlib.crc32(body) & 0x7FFFFFFF,
            enableActingMaster=self.acting_master,
            heartbeatTimeoutMillis=self.timeout_millis,
            **{"__ZONE_NAME": self.zone},
        )

    def unregister(self) -> Frame:
        return self._request(Code.UNREGISTER_BROKER)

    def heartbeat(self) -> Frame:
        return self._request(Code.HEARTBEAT)

    def query_data_version(self) -> Frame:
        return self._request(Code.QUERY_DATA_VERSION, compact_json(self.data_version.as_json()))

    def plain_body(self) -> bytes:
        wrapper: dict[str, object] = {
            "dataVersion": self.data_version.as_json(),
            "topicConfigTable": topic_config_table(self.topics),
        }
        if self.wire_version < FIRST_VERSION_WITH_OUTER_BODY:
            return compact_json(wrapper)
        if self.wire_version >= FIRST_VERSION_WITH_MAPPINGS:
            wrapper["mappingDataVersion"] = DataVersion().as_json()
            wrapper["topicQueueMappingInfoMap"] = self._mappings_json()
        return compact_json(
            {"filterServerList": self.filter_servers, "topicConfigSerializeWrapper": wrapper}
        )

    def compressed_body(self) -> bytes:
        lines = [
            f"{topic} {queues.read} {queues.write} {queues.perm} SINGLE_TAG".encode()
            for topic, queues in self.topics.items()
        ]
        sections = [
            sized(compact_json(self.data_version.as_json())),
            _counted(lines),
            sized(compact_json(self.filter_servers)),
        ]
        if self.wire_version >= FIRST_VERSION_WITH_MAPPINGS:
            sections.append(_counted([compact_json(m) for m in self._mappings_json().values()]))
        return zlib.compress(b"".join(sections))

    def _mappings_json(self) -> dict[str, object]:
        return {topic: m.as_json(topic, self.name) for topic, m in self.mappings.items()}

    def _request(self, code: Code, body: bytes = b"", /, **fields: str | int | None) -> Frame:
        names = {"brokerAddr": self.address, "clusterName": self.cluster, "brokerName": self.name}
        frame = request(code, body, **names, brokerId=self.id, **fields)
        return replace(frame, version=self.wire_version)


def topic_config_table(topics: Mapping[str, Queues]) -> dict[str, object]:
    return {topic: {"topicName": topic, **queues.as_json()} for topic, queues in topics.items()}


def register_topic(topic: str, queues_by_broker: Mapping[str, Queues]) -> Frame:
    entries = [{"brokerName": name, **q.as_json()} for name, q in queues_by_broker.items()]
    return request(Code.REGISTER_TOPIC, compact_json({"queueDatas": entries}), topic=topic)


def _counted(blobs: list[bytes]) -> bytes:
    return len(blobs).to_bytes(4) + b"".join(map(sized, blobs))
