"""Start-up under a PMI-1 launcher: mpiexec, `srun --mpi=pmi2`, or the job shell of a parent instance."""

import base64
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from itertools import cycle, islice

from lwj.errors import LwjError
from lwj.messages.pmi import format_line, parse_line


def ranks_on_node(mapping: str, rank: int, size: int) -> list[int]:
    """The ranks that a `PMI_process_mapping` puts on the node of `rank`. Its blocks repeat."""
    nodes = [
        node
        for first, count, each in re.findall(r"\((\d+),(\d+),(\d+)\)", mapping)
        for node in range(int(first), int(first) + int(count))
        for _ in range(int(each))
    ]
    if not nodes:
        return [rank]
    nodes = list(islice(cycle(nodes), size))
    return [other for other, node in enumerate(nodes) if node == nodes[rank]]


class PmiBootstrap:
    def __init__(self, environ: Mapping[str, str]) -> None:
        try:
            self.rank = int(environ["PMI_RANK"])
            self.size = int(environ["PMI_SIZE"])
            self._fd = int(environ["PMI_FD"])
            os.set_inheritable(self._fd, False)
        except (KeyError, ValueError, OSError):
            found = " ".join(
                f"{name}={environ.get(name, '')!r}" for name in ("PMI_FD", "PMI_RANK", "PMI_SIZE")
            )
            raise LwjError(f"no PMI launcher is behind {found}; unset them to start alone") from None
        self._replies = os.fdopen(self._fd, "rb")
        self._round = 0
        self._require("init", pmi_version=1, pmi_subversion=1)
        self._space = self._require("get_my_kvsname")["kvsname"]
        mapping = self._ask("get", kvsname=self._space, key="PMI_process_mapping").get("value", "")
        self.neighbours: Sequence[int] = ranks_on_node(mapping, self.rank, self.size)

    def exchange(self, contact: bytes, wanted: Iterable[int]) -> dict[int, bytes]:
        self._round += 1
        # Some launchers split a line at every `=`, so the padding stays behind.
        value = base64.urlsafe_b64encode(contact).decode().rstrip("=")
        self._require("put", kvsname=self._space, key=self._key(self.rank), value=value)
        self._require("barrier_in")
        replies = {rank: self._require("get", kvsname=self._space, key=self._key(rank)) for rank in wanted}
        return {rank: base64.urlsafe_b64decode(reply["value"] + "==") for rank, reply in replies.items()}

    def close(self) -> None:
        self._require("finalize")
        self._replies.close()

    def _key(self, rank: int) -> str:
        return f"lwj-{self._round}-{rank}"

    def _ask(self, command: str, **words: str | int) -> dict[str, str]:
        try:
            os.write(self._fd, format_line(command, **words))
            line = self._replies.readline()
        except OSError as error:
            raise LwjError(f"cannot reach the PMI launcher: {error.strerror}") from None
        if not line:
            raise LwjError(f"the PMI launcher hung up at {command!r}; has another rank failed to start?")
        return parse_line(line.rstrip(b"\n"))

    def _require(self, command: str, **words: str | int) -> dict[str, str]:
        reply = self._ask(command, **words)
        if reply.get("rc", "0") != "0":  # Hydra leaves `rc` out of most replies.
            raise LwjError(f"the PMI launcher refused {command!r}: {reply.get('msg', reply['rc'])}")
        return reply
