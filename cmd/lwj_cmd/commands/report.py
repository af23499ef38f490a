"""`lwj report`."""

import math

from lwj import csvfile
from lwj.client import Client
from lwj.errors import LwjError, quoted
from lwj.sweeps import reporting
from lwj_cmd.command import RUN_AND_WATCH, Given, command
from lwj_cmd.terminal import warn


@command(
    "NAME=VALUE...",
    section=RUN_AND_WATCH,
    examples={
        "lwj report loss=0.3": "In a job, record its loss",
        "lwj report step=500 best=epoch-7": "Record a number and a text",
    },
)
def main(given: Given) -> None:
    """Record values of the job in which this runs, for lwj results.

    A value that is written as a number is one. Any other, such as 007, is text. It replaces the job's
    earlier value of that name. Python programs call lwj.report(loss=0.3).
    """
    values = dict(map(_parsed, given.operands))
    if job := reporting.job_of_this_process():
        uri, job_id = job
        with Client(uri) as client:
            reporting.commit(client, job_id, values)
    else:  # A job's script must also work when it is run by hand.
        warn(f"{given.prog}: this is not in a job, so nothing is recorded")


def _parsed(word: str) -> tuple[str, object]:
    name, equals, text = word.partition("=")
    if not equals:
        raise LwjError(f"{quoted(word)} has no value; write NAME=VALUE, such as loss=0.3")
    value: object = text
    is_padded = text.isdigit() and text.startswith("0") and text != "0"  # Such as the start of a hash.
    if csvfile.is_number(text) and not is_padded and math.isfinite(number := float(text)):
        value = int(text) if text.lstrip("+-").isdigit() else number
    return reporting.checked_name(name), value
