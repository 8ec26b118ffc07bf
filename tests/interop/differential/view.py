"""A reply, less what has no meaning: the order of its lists and maps."""

from dataclasses import dataclass
from operator import itemgetter
from typing import Any

from harness.wire import Frame, quote_bare_keys


@dataclass(frozen=True)
class View:
    code: int
    remark: str
    fields: dict[str, str]
    binary_header: bool
    bare_keys: bool
    body: Any


def view(reply: Frame) -> View:
    text = reply.body.decode()
    body = _in_order(reply.json()) if text.startswith("{") else text
    bare_keys = quote_bare_keys(text) != text
    return View(reply.code, reply.remark, dict(reply.fields), reply.binary, bare_keys, body)


def _in_order(body: dict[str, Any]) -> dict[str, Any]:
    for key in ("brokerDatas", "queueDatas"):
        body.get(key, []).sort(key=itemgetter("brokerName"))
    for names in (body.get("topicList", []), *body.get("clusterAddrTable", {}).values()):
        names.sort()
    return body
