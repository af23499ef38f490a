"""`lwj resources`."""

from typing import Any

from lwj.client import connect
from lwj.idset import IdSet
from lwj.units import format_size
from lwj_cmd import job_text
from lwj_cmd import ranks as rank_text
from lwj_cmd.command import JSON, MACHINES, Given, command
from lwj_cmd.table import CYAN, GREEN, RED, YELLOW, Styled, Table
from lwj_cmd.terminal import say, say_json

COLOURS = {"up": GREEN, "free": GREEN, "booked": CYAN}
COLOURS |= dict.fromkeys(("busy", "held", "leaving", "cleaning", "standby"), YELLOW)
_RANK_TITLES = "RANK", "WORKER", "HOST", "STATE", "FREE-CORES", "FREE-MEM", "FREE-GPUS", "TIME-LEFT", "NOTE"
_MEASURED_TITLES = "USED", "UTIL"
_GPU_TITLES = "RANK", "WORKER", "GPU", "MODEL", "MEMORY", "STATE", "BOOKED", *_MEASURED_TITLES, "JOBS", "NOTE"
_WORKER_TITLES = "WORKER", "TIME-LEFT"


@command(
    "",
    JSON,
    section=MACHINES,
    place=1,
    examples={
        "lwj resources": "See what is free",
        "lwj resources --json": "Print the same for a program",
    },
)
def main(given: Given) -> None:
    """Show the cores, memory and GPUs of each rank and worker, and who has them."""
    with connect() as client:
        listing = client.call("resource.list", repeatable=True)
    if given["json"]:
        say_json(listing)
        return
    ranks = rank_text.every(listing)
    rows = list(map(_rank_row, ranks))
    rows += [
        [rank["rank"], "-", rank["host"], _state("lost"), "-", "-", "-", "-", rank["reason"]]
        for rank in listing["lost"]
    ]
    hidden = () if rank_text.workers(ranks) else _WORKER_TITLES
    _say(_RANK_TITLES, rows, hidden)
    if gpus := [_gpu_row(rank, gpu) for rank in ranks for gpu in rank["gpus"]]:
        say("")
        is_measured = any(gpu["utilization"] is not None for rank in ranks for gpu in rank["gpus"])
        _say(_GPU_TITLES, gpus, hidden if is_measured else (*hidden, *_MEASURED_TITLES))


def _say(titles: tuple[str, ...], rows: list[list[object]], hidden: tuple[str, ...]) -> None:
    shown = [place for place, title in enumerate(titles) if title not in hidden]
    Table(*(titles[place] for place in shown)).say([row[place] for place in shown] for row in rows)


def _rank_row(rank: dict[str, Any]) -> list[object]:
    free_gpus = sum(gpu["state"] == "free" for gpu in rank["gpus"])
    source = rank["gpu_source"] + ("; -g runs on placeholders" if rank["placeholders"] else "")
    return [
        rank["rank"],
        rank.get("name") or "-",
        rank["host"],
        _state(rank["state"]),
        f"{rank['free_cores']}/{rank['cores']}",
        f"{format_size(rank['free_mem'])}/{format_size(rank['mem'])}",
        f"{free_gpus}/{len(rank['gpus'])}",
        rank_text.time_left(rank),
        rank["reason"] or f"{'GPUs' if rank['gpus'] else 'no GPUs:'} {source}",
    ]


def _gpu_row(rank: dict[str, Any], gpu: dict[str, Any]) -> list[object]:
    return [
        rank["rank"],
        rank.get("name") or "-",
        gpu["name"],
        gpu["model"] or "-",
        format_size(gpu["memory"]) if gpu["memory"] else "-",
        _state(gpu["state"]),
        f"{gpu['booked']:.0%}",
        "-" if gpu["used_memory"] is None else format_size(gpu["used_memory"]),
        job_text.percent(gpu["utilization"]),
        str(IdSet(gpu["jobs"])) or "-",
        rank_text.gpu_note(gpu),
    ]


def _state(state: str) -> Styled:
    return Styled(state, COLOURS.get(state, RED))
