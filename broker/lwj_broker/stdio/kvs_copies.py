"""`-O kvs://KEY`: the output goes from the spool to `lwj.N.KEY`, in the commit that ends the job."""

from collections.abc import Callable
from typing import Any

from lwj import limits
from lwj.errors import LwjError
from lwj.job import output_names
from lwj.job.outcome import error_line
from lwj.job.output_names import KVS_SCHEME, LABEL_KEY, STDERR_KEY, STDOUT_KEY
from lwj.output import spool
from lwj.output.lines import Lines
from lwj.units import format_size
from lwj_broker.job.describe import fields_of
from lwj_broker.job.model import Job


def are_wanted(job: Job) -> bool:
    fields = job.spec.fields
    return bool(
        fields.get(STDOUT_KEY, "").startswith(KVS_SCHEME) or fields.get(STDERR_KEY, "").startswith(KVS_SCHEME)
    )


def store(job: Job, path: str, commit: Callable[[list[Any]], object]) -> list[str]:
    """Write the keys, and return what went wrong."""
    copies = _Copies(job)
    try:
        # The broker does nothing else meanwhile, so it reads no more than one value could hold.
        end = spool.read(path, 0, limits.VALUE_BYTES, copies)
        copies.flush()
        commit([["put", key, bytes(value[: limits.VALUE_BYTES])] for key, value in copies.values.items()])
    except (LwjError, OSError) as error:
        return [error_line(0, f"output: {error}")]
    if end < spool.size(path) or any(len(value) > limits.VALUE_BYTES for value in copies.values.values()):
        return [error_line(0, f"output: a key takes the first {format_size(limits.VALUE_BYTES)}; use a file")]
    return []


class _Copies(spool.Sink):
    def __init__(self, job: Job) -> None:
        self.values: dict[str, bytearray] = {}
        self._by_key: dict[str, Lines] = {}
        self._by_source: dict[tuple[int, int], Lines] = {}
        fields = fields_of(job)
        for kind, task, name, shared in output_names.expand(job.id, fields, range(fields["ntasks"])):
            if name.startswith(KVS_SCHEME):
                key = f"lwj.{job.id}.{name.removeprefix(KVS_SCHEME)}"
                if key not in self._by_key:
                    self._add(key, shared=shared, label=fields.get(LABEL_KEY, False))
                self._by_source[kind, task] = self._by_key[key]

    def write(self, kind: int, task: int, data: bytes) -> None:
        if lines := self._by_source.get((kind, task)):
            lines.feed(kind, task, data)

    def flush(self) -> None:
        for lines in self._by_key.values():
            lines.flush()

    def _add(self, key: str, *, shared: bool, label: bool) -> None:
        value = self.values[key] = bytearray()
        self._by_key[key] = Lines(lambda parts: value.extend(b"".join(parts)), shared=shared, label=label)
