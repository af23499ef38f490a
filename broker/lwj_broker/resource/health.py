"""Tell a failing card from a failing script, by how jobs end on it and on the others.

A bad script fails on whichever card is free, which is mostly the same one, so failures alone prove
nothing. One counts against a card only if the same command succeeded on another card, and
has never failed on a card that then turned out to work.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Hashable, Iterable
from dataclasses import dataclass

FAST_SECONDS = 60
JOBS_TO_DRAIN = 4
COMMANDS_TO_DRAIN = 3
RUNS_REMEMBERED = 256

Card = tuple[int, int]  # rank, index


@dataclass(frozen=True)
class Run:
    job: int
    command: Hashable
    cards: frozenset[Card]
    started: float
    ended: float


class Health:
    def __init__(self) -> None:
        self.accused: dict[Card, list[Run]] = {}
        """The cards that keep failing, each with the runs that show it."""
        self._failures_in_a_row: dict[Card, deque[Run]] = {}
        self._successes: deque[Run] = deque(maxlen=RUNS_REMEMBERED)
        self._unreliable_commands: deque[Hashable] = deque(maxlen=RUNS_REMEMBERED)

    def failed(self, run: Run) -> None:
        # A job of several cards does not say which of them is to blame.
        if run.ended - run.started < FAST_SECONDS and len(run.cards) == 1:
            (card,) = run.cards
            self._failures_in_a_row.setdefault(card, deque(maxlen=4 * JOBS_TO_DRAIN)).append(run)
            self._judge([card])

    def succeeded(self, run: Run) -> None:
        self._successes.append(run)
        for card in run.cards:
            excused = {failure.command for failure in self._failures_in_a_row.pop(card, ())}
            self._unreliable_commands.extend(excused.difference(self._unreliable_commands))
            self.accused.pop(card, None)
        self._judge(self._failures_in_a_row)

    def pardon(self, card: Card) -> None:
        self.accused.pop(card, None)
        self._failures_in_a_row.pop(card, None)

    def _judge(self, cards: Iterable[Card]) -> None:
        for card in cards:
            failures = self.accused.pop(card, None) or self._telling(card)
            evidence = [run for run in failures if run.command not in self._unreliable_commands]
            if len({run.job for run in evidence}) >= JOBS_TO_DRAIN or _are_diverse(evidence):
                self.accused[card] = evidence

    def _telling(self, card: Card) -> list[Run]:
        """Return the card's failures whose commands work elsewhere."""
        failures = self._failures_in_a_row[card]
        if len(failures) < COMMANDS_TO_DRAIN:
            return []
        elsewhere = [run for run in self._successes if run.cards.isdisjoint([card, *self.accused])]
        if _are_diverse(proven := _sharing_a_command(failures, elsewhere)):
            return proven
        # One script may have been edited between runs, so its success must fall in the same span.
        first, last = failures[0].started, failures[-1].ended
        meanwhile = [run for run in elsewhere if run.ended >= first and run.started <= last]
        # A sweep whose later inputs are bad looks alike, but it fails on every card that it then gets, and
        # may have worked on this one. Only the success of a later job speaks against that.
        doubtful = {run.command for run in self._successes if card in run.cards} | {
            run.command for other, runs in self._failures_in_a_row.items() if other != card for run in runs
        }
        proofs = [run for run in meanwhile if run.command not in doubtful or run.job >= failures[0].job]
        return _sharing_a_command(failures, proofs)


def _sharing_a_command(runs: Iterable[Run], others: Iterable[Run]) -> list[Run]:
    commands = {run.command for run in others}
    return [run for run in runs if run.command in commands]


def _are_diverse(runs: Iterable[Run]) -> bool:
    return len({run.command for run in runs}) >= COMMANDS_TO_DRAIN
