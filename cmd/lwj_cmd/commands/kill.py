"""`lwj kill`."""

import signal
from itertools import pairwise

from lwj.client import connect
from lwj.host import signals
from lwj.kinds import Kind
from lwj.options import Option
from lwj_cmd import selection
from lwj_cmd.command import MANAGE, Command, Given


class _Signal(Kind):
    wants = "a signal such as TERM, SIGUSR1 or 9"
    metavar = "SIG"

    def check(self, value: object) -> int:
        number = signals.number_of(str(value))
        if number is None or number not in signal.valid_signals():
            raise ValueError
        return int(number)


SIGNAL = Option(
    "signal", "the signal to send (default TERM)", _Signal(), letter="s", default=int(signal.SIGTERM)
)


class _KillCommand(Command):
    def parse(self, prog: str, argv: list[str]) -> Given:
        """`-9` and `-KILL` name the signal, as for kill(1)."""
        takes_a_value = {word for each in self.options if each.kind.metavar for word in each.spellings()}
        words = [
            f"-s{word[1:]}" if _names_a_signal(word) and before not in takes_a_value else word
            for before, word in pairwise(["", *argv])
        ]
        return super().parse(prog, words)


def _names_a_signal(word: str) -> bool:
    return word.startswith("-") and (word[1:].isdecimal() or signals.number_of(word[1:]) is not None)


@_KillCommand.declare(
    selection.OPERANDS,
    SIGNAL,
    *selection.OPTIONS,
    section=MANAGE,
    place=6,
    examples={
        "lwj kill 7": "Send SIGTERM to job 7",
        "lwj kill -9 7": "Kill it at once",
        "lwj kill -s USR1 --name train": "Ask the jobs named train to save their work",
    },
)
def main(given: Given) -> None:
    """Send a signal to running jobs.

    -9 is short for -s 9, and -KILL for -s KILL. Jobs that wait are left alone; lwj cancel ends those too.
    """
    chosen = selection.of(given)
    with connect() as client:
        client.call("job.kill", {"jobs": chosen, "signal": given["signal"]})
