"""`lwj invite`."""

import os
import tempfile

from lwj.client import connect
from lwj.errors import LwjError, quoted
from lwj.options import Option
from lwj_cmd.command import MACHINES, Given, command
from lwj_cmd.terminal import say, warn


@command(
    "[FILE]",
    Option("revoke", "end every invitation; their workers leave once their jobs have ended", default=False),
    section=MACHINES,
    examples={
        "lwj invite ~/lab.invitation": "Write an invitation, for lwj join on another machine",
        "lwj invite --revoke": "Let no more machines join",
    },
)
def main(given: Given) -> None:
    """Let other machines serve this instance: write a private FILE for lwj join.

    Whoever has the file can run commands as you. The first invitation opens a port. With a FILE of -, the
    invitation is printed.
    """
    if given["revoke"] == bool(given.operands):
        raise LwjError("give either a FILE to write, or --revoke")
    if given["revoke"]:
        with connect() as client:
            finishing = client.call("workers.revoke", repeatable=True)["finishing"]
        if finishing:
            remedy = "lwj workers remove --force NAME stops them"
            warn(f"{given.prog}: jobs still run on {', '.join(finishing)}, and may finish; {remedy}")
    elif given.operands[0] == "-":
        say(_invite().rstrip())
    else:
        _write(given.operands[0])


def _invite() -> str:
    with connect() as client:
        return str(client.call("workers.invite", repeatable=True))


def _write(path: str) -> None:
    """Others may be able to read an old file, so a new one takes its name. A bad path opens no port."""
    if os.path.lexists(path) and not os.path.isfile(path):
        raise LwjError(f"{quoted(path)} is no plain file; name one, or give - to print the invitation")
    try:
        with tempfile.TemporaryDirectory(dir=os.path.dirname(path) or ".", prefix=".lwj-") as folder:
            with open(os.open(f"{folder}/new", os.O_WRONLY | os.O_CREAT, 0o600), "w") as file:
                file.write(_invite())
            os.replace(f"{folder}/new", path)
    except OSError as error:
        raise LwjError(f"cannot write {quoted(path)}: {error.strerror}; name another file") from None
