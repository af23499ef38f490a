"""`lwj dmesg`."""

from datetime import UTC, datetime

from lwj.client import connect
from lwj.errors import printable
from lwj.options import Option
from lwj_cmd.command import INSTANCES, Given, command
from lwj_cmd.terminal import say


@command(
    "",
    Option("follow", "go on printing new lines", letter="f", default=False),
    Option("clear", "empty the log, and print nothing", letter="C", default=False),
    Option("read_clear", "empty the log after printing it", letter="c", default=False),
    section=INSTANCES,
    examples={
        "lwj dmesg": "Print the log",
        "lwj dmesg -f": "Go on printing it",
    },
)
def main(given: Given) -> None:
    """Print the log of the instance's brokers."""
    body = {"follow": given["follow"], "clear": given["clear"] or given["read_clear"]}
    with connect() as client:
        for entries in client.stream("log.read", body):
            if entries and not given["clear"]:
                say("\n".join(_line(*entry) for entry in entries))


def _line(time: float, rank: int, source: str, level: str, text: str) -> str:
    return printable(
        f"{datetime.fromtimestamp(time, UTC):%Y-%m-%dT%H:%M:%S.%f}Z {source}.{level}[{rank}]: {text}"
    )
