"""Frames of the remoting protocol. Written apart from Waypost's codec, so as to check it."""

import json
import re
import struct
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from harness.toolchain import V5

RESPONSE_FLAG = 1
ONEWAY_FLAG = 2

_FIXED_HEADER = struct.Struct(">hBhii")
_STRING_OR_BARE_KEY = re.compile(r'"(?:[^"\\]|\\.)*"|(?<=[{,])(-?\d+)(?=:)')


@dataclass(frozen=True)
class Frame:
    code: int
    fields: Mapping[str, str] = field(default_factory=dict)
    body: bytes = b""
    remark: str = ""
    version: int = V5.wire_version
    flag: int = 0
    binary: bool = False
    opaque: int = 0

    @property
    def oneway(self) -> bool:
        return bool(self.flag & ONEWAY_FLAG)

    def json(self) -> Any:
        """The body, in either JSON form."""
        return json.loads(quote_bare_keys(self.body.decode()))

    def with_field(self, key: str, value: str) -> "Frame":
        return replace(self, fields={**self.fields, key: value})

    def without_field(self, key: str) -> "Frame":
        return replace(self, fields={k: v for k, v in self.fields.items() if k != key})

    def encode(self) -> bytes:
        header = self._binary_header() if self.binary else self._json_header()
        return join_frame(header, self.body, binary=self.binary)

    def _json_header(self) -> bytes:
        header = {
            "code": self.code,
            "extFields": dict(self.fields) or None,
            "flag": self.flag,
            "language": "JAVA",
            "opaque": self.opaque,
            "remark": self.remark or None,
            "serializeTypeCurrentRPC": "JSON",
            "version": self.version,
        }
        return compact_json({key: value for key, value in header.items() if value is not None})

    def _binary_header(self) -> bytes:
        entries = b"".join(
            sized(key.encode(), width=2) + sized(value.encode())
            for key, value in self.fields.items()
        )
        fixed = _FIXED_HEADER.pack(self.code, 0, self.version, self.opaque, self.flag)
        return fixed + sized(self.remark.encode()) + sized(entries)


def decode(frame: bytes) -> Frame:
    """Reads one whole frame, its length word included."""
    header_end = 8 + int.from_bytes(frame[5:8])
    header, body = frame[8:header_end], frame[header_end:]
    if frame[4] == 0:
        parts = json.loads(header)
        fields, remark = parts.get("extFields", {}), parts.get("remark", "")
        numbers = {key: parts[key] for key in ("version", "flag", "opaque")}
        return Frame(parts["code"], fields, body, remark, **numbers)

    code, _language, version, opaque, flag = _FIXED_HEADER.unpack_from(header)
    remark, rest = _split_sized(header[_FIXED_HEADER.size :])
    entries, _ = _split_sized(rest)
    fields = {}
    while entries:
        key, entries = _split_sized(entries, width=2)
        value, entries = _split_sized(entries)
        fields[key.decode()] = value.decode()
    return Frame(code, fields, body, remark.decode(), version, flag, binary=True, opaque=opaque)


def join_frame(header: bytes, body: bytes = b"", *, binary: bool = False) -> bytes:
    return sized(bytes([binary]) + sized(header, width=3) + body)


def compact_json(value: object) -> bytes:
    return json.dumps(value, separators=(",", ":"), ensure_ascii=False).encode()


def quote_bare_keys(text: str) -> str:
    """Turns the legacy form, `{0:"a"}`, into JSON."""
    return _STRING_OR_BARE_KEY.sub(lambda hit: f'"{hit[1]}"' if hit[1] else hit[0], text)


def sized(data: bytes, width: int = 4) -> bytes:
    return len(data).to_bytes(width) + data


def _split_sized(data: bytes, width: int = 4) -> tuple[bytes, bytes]:
    end = width + int.from_bytes(data[:width])
    return data[width:end], data[end:]
