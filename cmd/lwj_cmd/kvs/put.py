"""`kvs put`."""

import os

from lwj import limits
from lwj.errors import LwjError, quoted
from lwj.options import NO_EFFECT, Option
from lwj_cmd.command import Given
from lwj_cmd.kvs.access import FORCE, kvs_command, write_keys


@kvs_command(
    "KEY=VALUE...",
    Option("json", "store JSON as it is, and anything else as a JSON string", letter="j"),
    Option("raw", "read the value from stdin if it is -", letter="r"),
    Option("append", "add to the end of the present value", letter="A"),
    FORCE,
    Option("no_merge", NO_EFFECT, letter="n"),
    examples={
        "kvs put best.loss=0.03 best.seed=7": "Write two values at once",
        "kvs put -r notes=- <notes.txt": "Store a file",
    },
)
def main(given: Given) -> None:
    """Write values, all in one commit."""
    if given["json"] and given["raw"]:
        raise LwjError("--json and --raw contradict each other; give one")
    ops = []
    for assignment in given.operands:
        key, equals, text = assignment.partition("=")
        if not equals:
            raise LwjError(f"{quoted(assignment)} has no value; write KEY=VALUE")
        ops.append(("append" if given["append"] else "put", key, _value(text, given)))
    write_keys(given, ops)


def _value(text: str, given: Given) -> bytes:
    if given["raw"] and text == "-":
        with open(0, "rb", closefd=False) as stdin:
            # One byte too many is enough for the broker to refuse, even if the input is endless.
            return stdin.read(limits.VALUE_BYTES + 1)
    value = os.fsencode(text)
    if given["json"]:
        from lwj.kvs_values import parse_json, to_json

        try:
            parse_json(value)
        except ValueError:
            return to_json(text)
    return value
