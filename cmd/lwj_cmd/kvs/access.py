"""What the subcommands share: their requests, and the options that all of them refuse."""

from __future__ import annotations

import os
from errno import ENOTEMPTY

from lwj.client import DisconnectedError, connect
from lwj.errors import LwjError, quoted
from lwj.options import Option
from lwj_cmd.command import Subcommand

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator, Sequence

    from lwj.client import Client
    from lwj_cmd.command import Given
    from lwj_cmd.kvs.formats import Entry

    Operation = tuple[str, str, bytes | str | None]

FORCE = Option("force", "replace a directory with all that is in it", letter="f")

_REPEATABLE = ("put", "link", "mkdir", "unlink", "require-empty")
_NAMESPACE = "FLUX_KVS_NAMESPACE"
_NOT_COVERED = {
    **dict.fromkeys(("--at", "-a", "--treeobj", "-t", "--treeobj-root", "-O"), "snapshots"),
    **dict.fromkeys(("--namespace", "-N", "--target-namespace", "-T"), "namespaces"),
}


class KvsCommand(Subcommand):
    """Tells those who use Flux's snapshots or namespaces what is missing, not just that an option is."""

    def parse(self, prog: str, argv: list[str]) -> Given:
        if os.environ.get(_NAMESPACE, "") not in ("", "primary"):
            raise LwjError(f"KVS namespaces are not supported; unset {_NAMESPACE}")
        try:
            return super().parse(prog, argv)
        except LwjError:
            for word in argv:
                spelt = word.partition("=")[0] if word.startswith("--") else word[:2]
                if feature := _NOT_COVERED.get(spelt):
                    raise LwjError(f"KVS {feature} are not supported; leave out {quoted(spelt)}") from None
            raise


kvs_command = KvsCommand.declare


def lookup(client: Client, key: str, *, follow: bool = True, values: bool = True) -> Entry:
    reply = client.call("kvs.lookup", {"key": key, "follow": follow, "values": values}, repeatable=True)
    entry: Entry = reply["entry"]
    return entry


def is_wrecks(given: Given) -> bool:
    """Whether this is the `flux kvs` of `lwj compat`."""
    return given.prog.startswith("flux")


def write_keys(given: Given, ops: Sequence[Operation]) -> None:
    """Commit writes. Like `unlink`, they destroy a directory's contents only when told to."""
    is_forced = given["force"] or is_wrecks(given)
    guards = [] if is_forced else [("require-empty", key, None) for name, key, _ in ops if name != "append"]
    try:
        commit([*guards, *ops])
    except LwjError as error:
        if error.errno != ENOTEMPTY:
            raise
        raise LwjError(f"{error}; choose another key, or replace all of it with -f", ENOTEMPTY) from None


def commit(ops: Iterable[Operation]) -> None:
    ops = list(ops)
    with connect() as client:
        client.call("kvs.commit", {"ops": ops}, repeatable=all(op[0] in _REPEATABLE for op in ops))


def watch(client: Client, key: str, *, deep: bool = False) -> Iterator[Entry | None]:
    """The present entry, then one for each write. It goes on through a restart of the broker."""
    entry: object = NotImplemented
    while True:
        try:
            for count, item in enumerate(client.stream("kvs.watch", {"key": key, "deep": deep})):
                if count or item["entry"] != entry:
                    entry = item["entry"]
                    yield item["entry"]
        except DisconnectedError:
            client.reconnect()


def key_error(key: str, code: int) -> LwjError:
    return LwjError(f"{key}: {os.strerror(code)}", code)
