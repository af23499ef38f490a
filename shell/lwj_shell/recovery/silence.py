"""How long the shell of a rank above 0 keeps its tasks without a message from a broker."""

from __future__ import annotations

from collections.abc import Callable

from lwj_shell.loop import Loop, Timer

_TICKS = 10


class Silence:
    """Counting ticks, not seconds, lets a whole instance be suspended and go on."""

    def __init__(self, loop: Loop, on_end: Callable[[], object]) -> None:
        self._loop = loop
        self._on_end = on_end
        self._timer: Timer | None = None
        self._quiet_ticks = 0

    def watch(self, seconds: float) -> None:
        if self._timer:
            self._timer.cancel()
        self._timer = self._loop.call_later(seconds / _TICKS, lambda: self._tick(seconds))

    def interrupt(self) -> None:
        self._quiet_ticks = 0

    def _tick(self, seconds: float) -> None:
        self._quiet_ticks += 1
        if self._quiet_ticks > _TICKS:
            self._quiet_ticks = 0
            self._on_end()
        else:
            self.watch(seconds)
