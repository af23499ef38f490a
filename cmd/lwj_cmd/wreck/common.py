"""What `flux wreck`'s subcommands ask of the broker, and wreck's words for the answers."""

import errno
import os
from collections.abc import Iterable
from itertools import islice

from lwj.client import Body, Client
from lwj.errors import LwjError, printable
from lwj.idset import IdSet
from lwj.job import outcome, queries, states
from lwj.kinds import Integer
from lwj.options import Option
from lwj_cmd import selection
from lwj_cmd.command import Given
from lwj_cmd.terminal import say

MAX = Option("max", "list N jobs at most (default 25)", Integer(), letter="n", default=25)
ACTIVE = Option("active", "list active jobs only", letter="x", aliases=("active-only",), default=False)


def job_named(client: Client, word: str) -> Body:
    return queries.info(client, selection.one_id(word))


def listed_jobs(client: Client, given: Given) -> list[Body]:
    """Those of the operands that exist, or else the active jobs and then the latest to have ended."""
    if chosen := selection.optional(given):
        jobs = queries.listings(client, chosen)
        wanted = (job for job in jobs if not given["active"] or job["state"] not in states.ENDED)
        return list(islice(wanted, given.get("max")))
    recent: list[Body] = client.call("job.recent", {"most": given["max"], "active_only": given["active"]})
    return recent


def say_rows(layout: str, header: tuple[str, ...], rows: Iterable[tuple[object, ...]]) -> None:
    say("\n".join(layout % row for row in (header, *rows)))


def has_scheduler(client: Client) -> bool:
    return bool(client.call("job.has-scheduler", repeatable=True))


def require_scheduler(client: Client, lacking: str) -> None:
    if not has_scheduler(client):
        raise LwjError(f"{lacking} not supported when scheduler not loaded", errno.ENOSYS)


def ranks_of(job: Body) -> IdSet:
    return IdSet(int(node["rank"]) for node in job["R_lite"] or ())


def command_of(job: Body) -> str:
    return printable(job["name"] or os.path.basename((job["cmdline"] or [""])[0]))


def state_word(job: Body) -> str:
    if job["state"] != states.COMPLETE:
        return str(job["state"])
    if job["exit_status"] and os.WIFSIGNALED(job["exit_status"]["max"]):
        return "killed"
    return "failed" if outcome.wreck_exit_code(job) else "exited"


def span(start: float | None, end: float | None) -> str:
    seconds = end - start if start and end else 0
    unit, length = ("h", 3600) if seconds > 3600 else ("m", 60) if seconds > 60 else ("s", 1)
    return f"{seconds / length:.3f}{unit}"
