"""When to start again a process that has died. Pure."""

_STEADY_SECONDS = 2.0
_DELAYS = (0, 0.05, 0.1, 0.2, 0.4, 0.8)
_LONGEST_DELAY = 1.0


class Backoff:
    """A process that served for a while is replaced at once; one that keeps dying, ever more slowly."""

    def __init__(self) -> None:
        self._deaths = 0
        self._first_death = 0.0
        self._serving_since: float | None = None

    def serves(self, now: float) -> None:
        self._serving_since = now

    def delay(self, now: float, timeout: float) -> float | None:
        """Note a death. None means give up: the process has kept dying for `timeout` seconds."""
        since, self._serving_since = self._serving_since, None
        if not self._deaths or (since is not None and now - since >= _STEADY_SECONDS):
            self._deaths, self._first_death = 0, now
        self._deaths += 1
        if self._deaths <= len(_DELAYS):
            return _DELAYS[self._deaths - 1]
        return _LONGEST_DELAY if now - self._first_death < timeout else None
