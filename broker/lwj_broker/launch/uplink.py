"""Reports on their way to the parent. Output waits a moment, so that many ranks' goes up as one message."""

from collections.abc import Callable, Iterable

from lwj.messages.packing import Message
from lwj.messages.stdio import Output, Piece

CallLater = Callable[[float, Callable[[], None]], object]

_WAIT_SECONDS = 0.005
_ENOUGH_BYTES = 1 << 16  # Beside so many, a message costs nothing, and waiting would only slow the job.


class Uplink:
    def __init__(self, send: Callable[[list[Message]], None], call_later: CallLater) -> None:
        self._send = send
        self._call_later = call_later
        self._held: dict[tuple[int, int], tuple[Output, list[Piece]]] = {}
        self._bytes = 0
        self._is_timed = False

    def hold(self, output: Output) -> None:
        _, pieces = self._held.setdefault((output.job, output.attempt), (output, []))
        pieces += output.pieces
        self._bytes += sum(len(data) for piece in output.pieces for _, _, data in piece.records)
        if self._bytes >= _ENOUGH_BYTES:
            self.send([])
        elif not self._is_timed:
            self._is_timed = True
            self._call_later(_WAIT_SECONDS, self._time_is_up)

    def send(self, reports: Iterable[Message]) -> None:
        """What is held goes first, so that no job's end overtakes its output."""
        held = (first._replace(pieces=tuple(pieces)) for first, pieces in self._held.values())
        batch = [*held, *reports]
        self._held, self._bytes = {}, 0
        if batch:
            self._send(batch)

    def _time_is_up(self) -> None:
        self._is_timed = False
        self.send([])
