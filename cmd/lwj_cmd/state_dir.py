"""`lwj --state-dir DIR COMMAND`: reaching an instance by its folder, and reading one that is stopped."""

import os
from collections.abc import Callable
from contextlib import suppress

from lwj import places
from lwj.client import Client, answers, local_uri
from lwj.client.stopping import stop_instance
from lwj.errors import LwjError, quoted
from lwj.instance import start_broker
from lwj_cmd.command import report

OPTION = "--state-dir"
_READING = ("jobs", "info", "logs", "status", "history", "timeline", "usage", "last", "kvs")


def run_in(prog: str, argv: list[str], run: Callable[[list[str]], int]) -> int:
    """`argv` starts with the option."""
    option, equals, folder = argv[0].partition("=")
    folder, *rest = [folder, *argv[1:]] if equals else argv[1:] or [""]
    try:
        if option != OPTION or not folder or not rest:
            raise LwjError(f"usage: {prog} {OPTION} DIR COMMAND...")
        folder = os.path.realpath(folder)
        os.environ["FLUX_URI"] = local_uri(places.rank_dir(folder, 0))
        if answers(os.environ["FLUX_URI"]):
            return run(rest)
        if prog != "kvs" and rest[0] not in _READING:
            remedy = f"{', '.join(_READING)} can read it, and lwj start {OPTION} resumes it"
            raise LwjError(f"no instance runs in {quoted(folder)}; {remedy}")
        reader = start_broker({"read_only": folder, "gpus": 0, "rm": True, "starter": os.getpid()})
    except LwjError as error:
        return report(prog, error)
    os.environ["FLUX_URI"] = reader["uri"]
    try:
        return run(rest)
    finally:
        with suppress(LwjError), Client(reader["uri"]) as client:
            stop_instance(client, force=True)
