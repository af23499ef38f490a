"""The ranks of `resource.list`, workers among them, as commands find and name them."""

import time

from lwj.client import Body, Client
from lwj.errors import LwjError
from lwj.units import format_duration


def known(client: Client, first_former: int | None = None) -> list[Body]:
    """All of them, with no wait for GPU drivers. From `first_former` up, workers that have left too."""
    try:
        listing = client.call(
            "resource.list", {"probe": False, "first_former": first_former}, repeatable=True
        )
    except LwjError:  # A broker from before an upgrade takes no options, and has no workers.
        listing = client.call("resource.list", repeatable=True)
    return every(listing)


def every(listing: Body) -> list[Body]:
    return sorted([*listing["ranks"], *listing.get("unavailable", ())], key=lambda rank: rank["rank"])


def workers(ranks: list[Body]) -> list[Body]:
    return [rank for rank in ranks if rank.get("name")]


def name(rank: Body) -> str:
    """What `lwj drain` takes."""
    return str(rank.get("name") or rank["rank"])


def label(rank: Body) -> str:
    return f"{'worker' if rank.get('name') else 'rank'} {name(rank)}"


def time_left(rank: Body) -> str:
    return format_duration(max(0, round(rank["end_time"] - time.time()))) if rank.get("end_time") else "-"


def gpu_note(gpu: Body) -> str:
    """Why a GPU cannot be had, and what is amiss with the jobs on it."""
    idle = gpu["idle_jobs"] and f"left idle by job {', '.join(map(str, gpu['idle_jobs']))}"
    foreign = gpu["foreign_process"] and f"in use by {gpu['foreign_process']}"
    return "; ".join(dict.fromkeys(filter(None, (gpu["reason"], foreign, idle))))
