"""The lines of the PMI-1 wire protocol, for the shell's server and the broker's client.

A message is one line of `key=value` words, one of them `cmd`. A word whose key is `value` runs to the
end of the line, so it may hold spaces. So does the text of an abort, which is dropped.
"""

from __future__ import annotations

from collections.abc import Sequence
from itertools import groupby

from lwj.errors import LwjError

MAX_KVSNAME = 256
MAX_KEY = 64
MAX_VALUE = 1024
MAX_LINE = 4096
_ABORT_TEXTS = (b" message=", b" error_msg=")  # MPICH's key, and Flux's.


def format_line(cmd: str, **words: object) -> bytes:
    """One message, with its newline. Give `value` last."""
    text = "".join(f" {key}={value}" for key, value in words.items())
    return f"cmd={cmd}{text}\n".encode(errors="surrogateescape")


def parse_line(line: bytes) -> dict[str, str]:
    """The words of one message, by key. Raises LwjError if the line is no message."""
    if line.startswith(b"cmd=abort "):
        for marker in _ABORT_TEXTS:
            line = line.partition(marker)[0]
    head, has_value, value = line.decode(errors="surrogateescape").removesuffix("\n").partition(" value=")
    pairs = [word.partition("=") for word in head.split()]
    words = {key: text for key, _, text in pairs}
    if len(line) > MAX_LINE or "cmd" not in words or not all(key and sign for key, sign, _ in pairs):
        raise LwjError(f"malformed PMI line {repr(line[:80])[1:]}")
    if has_value:
        words["value"] = value
    return words


def process_mapping(tasks_per_node: Sequence[int]) -> str:
    """The value of `PMI_process_mapping` for tasks that were dealt to nodes in blocks.

    It is empty, which means "unknown", if it would be too long for a value.
    """
    blocks = []
    first_node = 0
    for tasks, nodes in groupby(tasks_per_node):
        count = len(list(nodes))
        blocks.append(f"({first_node},{count},{tasks})")
        first_node += count
    mapping = f"(vector,{','.join(blocks)})"
    return mapping if len(mapping) < MAX_VALUE else ""


def exit_code_of_abort(code: int) -> int:
    """What `exit` would make of the code, except that an aborted job never counts as a success."""
    return code % 256 or 1
