"""What brokers and shells tell each other about a job's output and input."""

from typing import Any, NamedTuple

from lwj.messages.packing import message

Record = tuple[int, int, bytes]  # Kind, task and bytes, as in lwj/output/spool.py.


@message()
class Follow(NamedTuple):
    """To rank 0: a reader has all before `offset`; report `Wrote` once there is more.

    With a `pid` the reader is attached: what it has yet to read is kept, if need be by making the job
    wait, until `Unfollow` or the end of that process. A broker's death does not release it.
    """

    job: int
    reader: bytes
    offset: int
    pid: int | None


@message()
class Unfollow(NamedTuple):
    job: int
    reader: bytes


@message()
class Wrote(NamedTuple):
    job: int


@message()
class Output(NamedTuple):
    """From another rank, by way of the broker, to rank 0's shell. It is repeated until `OutputTaken`."""

    job: int
    attempt: int
    rank: int
    serial: int  # From 1, for each rank of an attempt.
    records: tuple[Record, ...]
    fields: dict[str, Any]  # Those of the job that say where output goes.
    first_task: int
    ntasks: int
    urgent: bool  # The tasks are gone, so this must not wait for a slow reader.


@message()
class OutputTaken(NamedTuple):
    job: int
    attempt: int
    rank: int
    serial: int
    errors: tuple[str, ...] = ()  # What could not be written so far.
    refusal: str | None = None  # Why an output file could not be opened.


@message()
class CloseOutput(NamedTuple):
    """To rank 0: a job that had tasks on other ranks has ended."""

    job: int


@message()
class Input(NamedTuple):
    """Bytes for every task that reads stdin; none at all end it. A serial that was seen is ignored."""

    job: int
    writer: bytes
    serial: int
    data: bytes


@message()
class InputTaken(NamedTuple):
    """Answers `Input`, and is sent again when a rank that was not hungry becomes so, or closes."""

    job: int
    rank: int
    writer: bytes
    serial: int
    hungry: bool  # Some task here has been given all input so far.
    closed: bool  # No task here will read any more.


@message()
class Resize(NamedTuple):
    job: int
    rows: int
    columns: int
