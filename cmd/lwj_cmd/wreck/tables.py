"""`lwj.environ` and `lwj.options`: instance-wide defaults, each a JSON object under one key."""

from errno import ENOENT
from typing import Any

from lwj.client import Client
from lwj.errors import LwjError
from lwj.kvs_values import decoded, to_json

ENVIRON = "lwj.environ"
OPTIONS = "lwj.options"


def read(client: Client, key: str) -> dict[str, Any]:
    try:
        table = decoded(client.call("kvs.lookup", {"key": key, "deep": True}, repeatable=True)["entry"])
    except LwjError as error:
        if error.errno != ENOENT:
            raise
        return {}
    if not isinstance(table, dict):
        raise LwjError(f"{key} holds no JSON object; remove it with kvs unlink")
    return table


def update(client: Client, key: str, changes: dict[str, Any]) -> None:
    """`None` removes a name."""
    table = {name: value for name, value in (read(client, key) | changes).items() if value is not None}
    client.call("kvs.commit", {"ops": [("put", key, to_json(table))]}, repeatable=True)
