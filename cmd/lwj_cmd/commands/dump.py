"""`lwj dump`."""

import os
import stat
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO

from lwj import dumps
from lwj.client import connect
from lwj.errors import LwjError, quoted
from lwj_cmd.command import INSTANCES, Given, command
from lwj_cmd.terminal import STDOUT


@command(
    "FILE",
    section=INSTANCES,
    place=6,
    examples={
        "lwj dump backup.tgz": "Save a compressed copy",
        "lwj dump - | wc -c": "See how large a plain one would be",
    },
)
def main(given: Given) -> None:
    """Save the instance's jobs, output and keys in FILE, while it runs on.

    FILE is a tar file, compressed if its name ends in .gz or .tgz; - is stdout. It holds the jobs'
    environments, so only you can read it. lwj restore takes it back.
    """
    path = given.operands[0]
    with _output(path) as target, connect() as client:
        frozen = next(iter(client.stream("store.freeze")))
        if frozen["host"] != os.uname().nodename or not os.path.exists(frozen["files"][0]):
            raise LwjError(f"the store is on {frozen['host']}, beside rank 0; run lwj dump there")
        dumps.write(target, frozen["files"], frozen["spool"], compress=path.endswith((".gz", ".tgz")))
        client.call("attr.list")  # The copy is consistent only if that same broker still holds the files.


@contextmanager
def _output(path: str) -> Iterator[IO[bytes]]:
    """An earlier file of that name is replaced only by a whole dump."""
    if path == "-" and os.isatty(STDOUT):
        raise LwjError("a dump is not for a terminal; name a file, or redirect the output")
    try:
        if path == "-" or (os.path.exists(path) and not os.path.isfile(path)):
            with open(os.dup(STDOUT) if path == "-" else path, "wb") as stream:
                if stat.S_ISREG(os.fstat(stream.fileno()).st_mode):
                    os.fchmod(stream.fileno(), 0o600)
                yield stream
            return
        final = os.path.realpath(path)
        with tempfile.TemporaryDirectory(prefix=".lwj-dump.", dir=os.path.dirname(final)) as folder:
            with open(os.open(f"{folder}/draft", os.O_WRONLY | os.O_CREAT, 0o600), "wb") as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            os.rename(f"{folder}/draft", final)
    except BrokenPipeError:
        raise
    except OSError as error:
        raise LwjError(f"cannot dump to {quoted(path)}: {error.strerror}; name another file") from None
