"""Everything that a server shows about the universe, asked in one pipelined batch."""

from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

from differential import universe
from differential.view import View, view
from harness.connection import Connection
from harness.nameserver import addresses_by_id
from harness.registration import Registration
from harness.requests import Code, Status, member_group, request, route
from harness.wire import Frame, decode

_LEGACY_VERSION = 317

# What is asked, about what, and how.
Question = tuple[str, str]
QUERIES: dict[Question, Frame] = {
    **{("route", t): route(t) for t in universe.TOPICS},
    **{("legacy route", t): replace(route(t), version=_LEGACY_VERSION) for t in universe.TOPICS},
    **{("zoned route", t): route(t, zone="Near") for t in universe.TOPICS},
    **{("members", name): member_group(name) for name in universe.NAMES},
    **{("topics", c): request(Code.CLUSTER_TOPICS, cluster=c) for c in universe.CLUSTERS},
    **{("table", n): request(Code.KV_LIST, namespace=n) for n in universe.NAMESPACES},
    **{
        ("lease", at): Registration(universe.CLUSTER_OF[name], name, at).query_data_version()
        for at, name in universe.NAME_AT.items()
    },
    **{
        ("listing", code.name): request(code)
        for code in (
            Code.CLUSTER_INFO,
            Code.ALL_TOPICS,
            Code.SYSTEM_TOPICS,
            Code.UNIT_TOPICS,
            Code.UNIT_SUB_TOPICS,
            Code.UNIT_SUB_ONLY_TOPICS,
        )
    },
}

_QUESTIONS = list(QUERIES)
_BATCH = b"".join(replace(query, opaque=n).encode() for n, query in enumerate(QUERIES.values()))


@dataclass(frozen=True)
class Survey:
    answers: dict[Question, View]

    def group(self, name: str) -> Any:
        """The name's entry in the cluster info, or None."""
        return self.answers["listing", Code.CLUSTER_INFO.name].body["brokerAddrTable"].get(name)

    def members(self, name: str) -> dict[int, str]:
        return addresses_by_id(self.answers["members", name].body["brokerMemberGroup"])

    def lease(self, address: str) -> Any:
        """The data version that the address registered with, or None."""
        return self.answers["lease", address].body

    def placements(self) -> set[tuple[str, str]] | None:
        """Each topic with each broker name that has it; None while routes are withheld."""
        routes = {topic: self.answers["route", topic] for topic in universe.TOPICS}
        if any(answer.code == Status.SYSTEM_ERROR for answer in routes.values()):
            return None
        return {
            (topic, entry["brokerName"])
            for topic, answer in routes.items()
            if answer.code == Status.SUCCESS
            for entry in answer.body["queueDatas"]
        }


def ask(connection: Connection) -> None:
    connection.write(_BATCH)


def collect(connection: Connection) -> Survey:
    return Survey(dict(_answer(connection.read()) for _ in _QUESTIONS))


# A step changes few answers, so most replies have been seen before, byte for byte.
@lru_cache(maxsize=4096)
def _answer(frame: bytes) -> tuple[Question, View]:
    reply = decode(frame)
    return _QUESTIONS[reply.opaque], view(reply)
