"""The jobs of an instance together with those of the instances inside it, to any depth."""

import json
import os
import sys
from contextlib import suppress
from typing import Any

from lwj.client import Body, Client, locate, look_up
from lwj.errors import LwjError
from lwj.job import queries, states
from lwj.kvs_values import decoded
from lwj_cmd.kvs.access import lookup


def listings(client: Client, selection: Body) -> list[Body]:
    """The selected jobs. One that is a live instance has all of that instance's listings under `jobs`."""
    jobs = list(queries.listings(client, selection))
    for job in jobs:
        if job["state"] == states.RUNNING:
            with suppress(LwjError):  # It is no instance, or has just ended.
                job["jobs"] = _inside(client, job["id"])
    return jobs


def _inside(client: Client, job_id: int) -> list[Body]:
    def read(key: str) -> Any:
        return decoded(lookup(client, f"lwj.{job_id}.{key}"))

    uri = str(read("flux.remote_uri"))  # Anybody may have written anything there.
    host, uri_there = locate(uri)
    if not uri_there:
        raise LwjError(f"job {job_id} is no instance")
    if host or client.host:
        return _through_rank(client, read("R_lite")[0]["rank"], read("flux.local_uri"))
    with Client(uri) as child:
        return listings(child, {"all": True})


def _through_rank(client: Client, rank: int, uri: str) -> list[Body]:
    """An instance on another host is asked by a command that our broker on that host runs."""
    name = {"name": os.urandom(8).hex()}
    program = look_up(client.host, "installation")["lwj"] if client.host else os.path.abspath(sys.argv[0])
    argv = ["env", f"FLUX_URI={uri}", program, "jobs", "--tree", "--json"]
    stream = client.stream("exec.run", {**name, "argv": argv, "cwd": "/"}, rank=rank)
    printed = bytearray()
    for descriptor, data in stream:
        printed += data if descriptor == 1 else b""
        client.call("exec.more", name, rank=rank)
    if stream.reply["code"]:
        raise LwjError(f"cannot list the jobs at {uri} on rank {rank}")
    return list(json.loads(printed))
