"""`lwj jobs --all-users`: who holds the GPUs of the instance's hosts, and who waits for them."""

from collections.abc import Iterator
from itertools import groupby
from operator import itemgetter

from lwj.client import Body, connect
from lwj.units import format_duration, format_time
from lwj_cmd.job_text import NOTHING
from lwj_cmd.table import Table
from lwj_cmd.terminal import say_json

_TITLES = "USER", "HOST", "WAITING", "GPUS", "SINCE", "LIMIT", "PREEMPTIBLE"


def show(*, as_json: bool) -> None:
    with connect() as client:
        users = client.call("resource.users", repeatable=True)
    if as_json:
        say_json(users)
    else:
        Table(*_TITLES).say(row for user in users for row in _rows(user))


def _rows(user: Body) -> Iterator[list[object]]:
    """A row for each job, as far as the times tell jobs apart."""
    who = [user["user"], user["host"], user["waiting"]]
    for (since, end, preemptible), gpus in groupby(
        user["gpus"], itemgetter("since", "end_time", "preemptible")
    ):
        names = ",".join(gpu["name"] for gpu in gpus)
        limit = format_duration(max(round(end - since), 0)) if end else NOTHING
        yield [*who, names, format_time(since) if since else NOTHING, limit, "yes" if preemptible else "no"]
    if not user["gpus"]:
        yield [*who, *[NOTHING] * 4]
