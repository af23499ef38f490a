"""An instance that is a job of another records there how it can be reached, and what it has left."""

import json
from collections.abc import Mapping

from lwj.client import Client
from lwj.errors import LwjError
from lwj_broker.core.config import Config
from lwj_broker.core.log import Log


def tell_parent(config: Config, attributes: dict[str, str], log: Log) -> None:
    _record(config, {f"{reach}_uri": attributes[f"{reach}-uri"] for reach in ("local", "remote")}, log)


def tell_parent_of_end(config: Config, summary: dict[str, object], log: Log) -> None:
    if any(summary.values()):
        _record(config, {"summary": summary}, log)


def _record(config: Config, values: Mapping[str, object], log: Log) -> None:
    if config.rank or config.parent_uri is None or config.parent_job is None:
        return
    ops = [
        ["put", f"lwj.{config.parent_job}.flux.{key}", json.dumps(value).encode()]
        for key, value in values.items()
    ]
    try:
        with Client(config.parent_uri) as parent:
            parent.call("kvs.commit", {"ops": ops}, repeatable=True)
    except LwjError as error:
        log.error(f"cannot record this instance in job {config.parent_job} of its parent: {error}")
