"""When a source may next ask its engine, after things have gone wrong. Pure."""

from dataclasses import dataclass

FIRST_DELAY = 2.0
GROWTH = 4
LONGEST_DELAY = 900.0
FAILURES_TO_PAUSE = 3


@dataclass
class Backoff:
    setbacks: int = 0  # In a row: refusals, failures, and allocations that the site ended before they served.
    failures: int = 0  # Those of them that say that something is wrong with the source.
    since: float = 0  # When the last setback was.
    cause: str = ""

    @property
    def until(self) -> float:
        if not self.setbacks:
            return 0
        delay: float = min(FIRST_DELAY * GROWTH ** min(self.setbacks - 1, 16), LONGEST_DELAY)
        return self.since + delay

    @property
    def keeps_failing(self) -> bool:
        return self.failures >= FAILURES_TO_PAUSE

    def note(self, cause: str, asked_time: float, now: float, *, is_failure: bool) -> None:
        """Allocations that were on their way together count once, for one outage may take them all."""
        if asked_time >= self.since:
            self.setbacks += 1
            self.failures += is_failure
            self.since, self.cause = now, cause
