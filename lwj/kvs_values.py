"""JSON in the KVS, whose values are bytes. Bytes that are not UTF-8 may stand inside its strings."""

import json
from typing import Any, NoReturn


def parse_json(value: bytes) -> Any:
    """Raises `ValueError` unless `value` is JSON."""
    try:
        parsed = json.loads(value.decode(errors="surrogateescape"), parse_constant=_no_json)
        if b"\\u" in value:
            to_json(parsed)  # Refuses half of a surrogate pair, which stands for no bytes.
    except RecursionError:
        raise ValueError from None
    return parsed


def to_json(value: object) -> bytes:
    return json.dumps(value, ensure_ascii=False).encode(errors="surrogateescape")


def decoded(entry: object) -> Any:
    """A value as JSON if it is JSON, else as text; a directory as an object of its entries."""
    if isinstance(entry, dict):
        return {name: decoded(child) for name, child in entry.items()}
    if not isinstance(entry, bytes):
        return entry
    try:
        return parse_json(entry)
    except ValueError:
        return entry.decode(errors="surrogateescape")


def _no_json(constant: str) -> NoReturn:
    raise ValueError(constant)
