"""`lwj resources`."""

from typing import Any

from lwj.client import connect
from lwj.idset import IdSet
from lwj.units import format_size
from lwj_cmd.command import JSON, Given, command
from lwj_cmd.table import CYAN, GREEN, RED, YELLOW, Styled, Table
from lwj_cmd.terminal import say, say_json

COLOURS = {"up": GREEN, "free": GREEN, "booked": CYAN, "busy": YELLOW, "held": YELLOW}


@command("", JSON)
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
    if cards := [_card_row(rank["rank"], card) for rank in ranks for card in rank["gpus"]]:
        say("")
        Table("RANK", "GPU", "MODEL", "MEMORY", "STATE", "BOOKED", "JOBS", "NOTE").say(cards)


def _rank_row(rank: dict[str, Any]) -> list[object]:
    free_cards = sum(card["state"] == "free" for card in rank["gpus"])
    source = rank["gpu_source"] + ("; -g runs on placeholders" if rank["placeholders"] else "")
    return [
        rank["rank"],
        rank["host"],
        _state(rank["state"]),
        f"{rank['free_cores']}/{rank['cores']}",
        f"{format_size(rank['free_mem'])}/{format_size(rank['mem'])}",
        f"{free_cards}/{len(rank['gpus'])}",
        rank["reason"] or f"{'GPUs' if rank['gpus'] else 'no GPUs:'} {source}",
    ]


def _card_row(rank: int, card: dict[str, Any]) -> list[object]:
    return [
        rank,
        card["name"],
        card["model"] or "-",
        format_size(card["memory"]) if card["memory"] else "-",
        _state(card["state"]),
        f"{card['booked']:.0%}",
        str(IdSet(card["jobs"])) or "-",
        card["reason"] or "",
    ]


def _state(state: str) -> Styled:
    return Styled(state, COLOURS.get(state, RED))
