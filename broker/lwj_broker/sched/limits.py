"""What may keep a job that fits from starting: its array's limit, and the batch allocation's end."""

from collections import Counter


class Limits:
    def __init__(self, running: Counter[int | None]) -> None:
        self._running = running
        self.max_running: dict[int | None, int] = {}
        self.deadline: float | None = None

    def is_full(self, group: int | None, about_to_start: int = 0) -> bool:
        return group in self.max_running and self._running[group] + about_to_start >= self.max_running[group]

    def is_overfull(self, group: int | None) -> bool:
        """Its limit was lowered while its jobs ran."""
        return group in self.max_running and self._running[group] > self.max_running[group]

    def in_time(self, end: float) -> bool:
        return self.deadline is None or end <= self.deadline
