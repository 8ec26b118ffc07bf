"""A reply, less what has no meaning: the order of its lists and maps."""

import json
from dataclasses import dataclass
from operator import itemgetter
from typing import Any

from harness.wire import Frame


@dataclass(frozen=True)
class View:
    code: int
    remark: str
    fields: dict[str, str]
    binary_header: bool
    bare_keys: bool
    body: Any


def view(reply: Frame) -> View:
    try:
        bare_keys, body = False, _in_order(json.loads(reply.body)) if reply.body else None
    except json.JSONDecodeError:
        bare_keys, body = True, _in_order(reply.json())
    return View(reply.code, reply.remark, dict(reply.fields), reply.binary, bare_keys, body)


def _in_order(body: dict[str, Any]) -> dict[str, Any]:
    for key in ("brokerDatas", "queueDatas"):
        body.get(key, []).sort(key=itemgetter("brokerName"))
    for names in (body.get("topicList", []), *body.get("clusterAddrTable", {}).values()):
        names.sort()
    return body
