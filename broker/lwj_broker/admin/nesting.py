"""An instance that is a job of another records there how it can be reached."""

import json

from lwj.client import Client
from lwj.errors import LwjError
from lwj_broker.core.config import Config
from lwj_broker.core.log import Log


def tell_parent(config: Config, attributes: dict[str, str], log: Log) -> None:
    if config.rank or config.parent_uri is None or config.parent_job is None:
        return
    ops = [
        ["put", f"lwj.{config.parent_job}.flux.{reach}_uri", json.dumps(attributes[f"{reach}-uri"]).encode()]
        for reach in ("local", "remote")
    ]
    try:
        with Client(config.parent_uri) as parent:
            parent.call("kvs.commit", {"ops": ops}, repeatable=True)
    except LwjError as error:
        log.error(f"cannot record this instance in job {config.parent_job} of its parent: {error}")
