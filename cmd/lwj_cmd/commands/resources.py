"""`lwj resources`."""

from typing import Any

from lwj.client import connect
from lwj.idset import IdSet
from lwj.units import format_size
from lwj_cmd.command import JSON, MACHINES, Given, command
from lwj_cmd.table import CYAN, GREEN, RED, YELLOW, Styled, Table
from lwj_cmd.terminal import say, say_json

COLOURS = {"up": GREEN, "free": GREEN, "booked": CYAN, "busy": YELLOW, "held": YELLOW}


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
    """Show the cores, memory and GPUs of each rank, and who has them."""
    with connect() as client:
        listing = client.call("resource.list", repeatable=True)
    if given["json"]:
        say_json(listing)
        return
    ranks = listing["ranks"]
    lost = [
        [rank["rank"], rank["host"], _state("lost"), "-", "-", "-", rank["reason"]]
        for rank in listing["lost"]
    ]
    titles = "RANK", "HOST", "STATE", "FREE-CORES", "FREE-MEM", "FREE-GPUS", "NOTE"
    Table(*titles).say([*map(_rank_row, ranks), *lost])
    if gpus := [_gpu_row(rank["rank"], gpu) for rank in ranks for gpu in rank["gpus"]]:
        say("")
        Table("RANK", "GPU", "MODEL", "MEMORY", "STATE", "BOOKED", "JOBS", "NOTE").say(gpus)


def _rank_row(rank: dict[str, Any]) -> list[object]:
    free_gpus = sum(gpu["state"] == "free" for gpu in rank["gpus"])
    source = rank["gpu_source"] + ("; -g runs on placeholders" if rank["placeholders"] else "")
    return [
        rank["rank"],
        rank["host"],
        _state(rank["state"]),
        f"{rank['free_cores']}/{rank['cores']}",
        f"{format_size(rank['free_mem'])}/{format_size(rank['mem'])}",
        f"{free_gpus}/{len(rank['gpus'])}",
        rank["reason"] or f"{'GPUs' if rank['gpus'] else 'no GPUs:'} {source}",
    ]


def _gpu_row(rank: int, gpu: dict[str, Any]) -> list[object]:
    return [
        rank,
        gpu["name"],
        gpu["model"] or "-",
        format_size(gpu["memory"]) if gpu["memory"] else "-",
        _state(gpu["state"]),
        f"{gpu['booked']:.0%}",
        str(IdSet(gpu["jobs"])) or "-",
        gpu["reason"] or "",
    ]


def _state(state: str) -> Styled:
    return Styled(state, COLOURS.get(state, RED))
