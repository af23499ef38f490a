"""Standard input on its way to a runner: numbered files in a folder, of which an empty one is the end.

Writing a number again does no harm, so a new broker can repeat what the last one may have done. In a pod
this module is run as a program, with the tag, the number and the length of the bytes on its stdin.
"""

import os
import sys
import time
from collections.abc import Iterator
from contextlib import suppress
from itertools import count
from pathlib import Path

from lwj import places

FULL = os.EX_TEMPFAIL

_PREFIX = "input-"
_MOST_FILES = 8
_SHORTEST_PAUSE = 0.02
_LONGEST_PAUSE = 1.0


def folder_in_pod(tag: str) -> Path:
    folder = Path(places.runtime_root(), tag)
    folder.mkdir(exist_ok=True)
    return folder


def put(folder: Path, number: int, data: bytes) -> bool:
    """Returns False, and writes nothing, while the job is too far behind."""
    if sum(name.startswith(_PREFIX) for name in os.listdir(folder)) >= _MOST_FILES:
        return False
    draft = folder / "draft"
    draft.write_bytes(data)
    draft.replace(folder / f"{_PREFIX}{number}")
    return True


def take_all(folder: Path) -> Iterator[bytes]:
    for number in count(1):
        path, pause = folder / f"{_PREFIX}{number}", _SHORTEST_PAUSE
        while path.name not in os.listdir(folder):  # Listing makes NFS look past its caches.
            time.sleep(pause)
            pause = min(1.2 * pause, _LONGEST_PAUSE)
        if not (data := path.read_bytes()):
            return
        path.unlink()
        with suppress(FileNotFoundError):  # It may have been written again.
            (folder / f"{_PREFIX}{number - 1}").unlink()
        yield data


def main(tag: str, number: str, length: str) -> int:
    data = sys.stdin.buffer.read(int(length))
    return 0 if len(data) == int(length) and put(folder_in_pod(tag), int(number), data) else FULL


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
