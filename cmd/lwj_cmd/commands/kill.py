"""`lwj kill`."""

import signal

from lwj.client import connect
from lwj.host import signals
from lwj.kinds import Kind
from lwj.options import Option
from lwj_cmd import selection
from lwj_cmd.command import MANAGE, Given, command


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


@command(
    selection.OPERANDS,
    SIGNAL,
    *selection.OPTIONS,
    section=MANAGE,
    place=6,
    examples={
        "lwj kill 7": "Send SIGTERM to job 7",
        "lwj kill -s USR1 --name train": "Ask the jobs named train to save their work",
    },
)
def main(given: Given) -> None:
    """Send a signal to running jobs.

    Jobs that wait are left alone; lwj cancel ends those too.
    """
    chosen = selection.of(given)
    with connect() as client:
        client.call("job.kill", {"jobs": chosen, "signal": given["signal"]})
