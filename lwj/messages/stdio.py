"""What brokers and shells tell each other about a job's output and input."""

from typing import Any, NamedTuple

from lwj.messages.packing import message

Record = tuple[int, int, bytes]  # Kind, task and bytes, as in lwj/output/spool.py.


@message("Follow")
class Follow(NamedTuple):
    """To rank 0: a reader has all before `offset`; report `Wrote` once there is more.

    With a `pid` the reader is attached: what it has yet to read is kept, if need be by making the job
    wait, until `Unfollow` or the end of that process. A broker's death does not release it.
    """

    job: int
    reader: bytes
    offset: int
    pid: int | None


@message("Unfollow")
class Unfollow(NamedTuple):
    job: int
    reader: bytes


@message("Wrote")
class Wrote(NamedTuple):
    job: int


class Piece(NamedTuple):
    """The next of what one rank's tasks wrote. That rank repeats it until `OutputTaken` has its serial."""

    rank: int
    first_task: int
    ntasks: int
    serial: int = 0  # From 1, for each rank of an attempt.
    records: tuple[Record, ...] = ()
    urgent: bool = False  # The tasks are gone, so this must not wait for a slow reader.
    is_last: bool = False  # A job's files are closed once each of its tasks has had a last piece.
    note: str | None = None  # In a last piece, what the files are to end with.


@message("Output", pieces=Piece)
class Output(NamedTuple):
    """From other ranks to rank 0's shell. The brokers on the way merge those of one attempt."""

    job: int
    attempt: int
    fields: dict[str, Any]  # Those of the job that say where output goes.
    pieces: tuple[Piece, ...]


@message("OutputTaken")
class OutputTaken(NamedTuple):
    job: int
    attempt: int
    serials: dict[int, int]  # By rank.
    errors: tuple[str, ...] = ()  # What could not be written so far.
    refusal: str | None = None  # Why an output file could not be opened.


@message("CloseOutput")
class CloseOutput(NamedTuple):
    """To rank 0: a job that had tasks on other ranks has ended."""

    job: int
    note: str | None = None  # What the files are to end with.


@message("Input")
class Input(NamedTuple):
    """Bytes for every task that reads stdin; none at all end it. A serial that was seen is ignored."""

    job: int
    writer: bytes
    serial: int
    data: bytes


@message("InputTaken")
class InputTaken(NamedTuple):
    """Answers `Input`, and is sent again when a rank becomes ready for more input, or closes."""

    job: int
    rank: int
    writer: bytes
    serial: int
    hungry: bool  # Some task here has been given all input so far.
    closed: bool  # No task here will read any more.


@message("Resize")
class Resize(NamedTuple):
    job: int
    rows: int
    columns: int
