"""`lwj undrain`."""

from lwj.client import connect
from lwj_cmd.command import MACHINES, Given, command
from lwj_cmd.commands.drain import GPU, target


@command(
    "[RANKS]",
    GPU,
    section=MACHINES,
    place=4,
    examples={
        "lwj undrain --gpu 1": "Use GPU 1 again",
        "lwj undrain 2-3": "Use ranks 2 and 3 again",
        "lwj undrain box": "Use the worker box again",
    },
)
def main(given: Given) -> None:
    """Let jobs start again on drained ranks, or on one GPU."""
    with connect() as client:
        client.call("resource.undrain", target(given))
