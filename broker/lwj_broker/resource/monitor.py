"""On every rank that has real GPUs: answer rank 0's questions about them, off the broker's thread."""

import traceback
from collections.abc import Callable
from typing import Any

import trio

from lwj.gpus import drivers
from lwj.gpus.reading import Reading
from lwj.host import hostlocks
from lwj.resource.inventory import Inventory
from lwj_broker.core.config import Config
from lwj_broker.core.rounds import Rounds
from lwj_broker.overlay.routing import Overlay, receives
from lwj_broker.resource.probe import Prober
from lwj_broker.resource.questions import ANSWERS, BUSY, QUESTIONS, Gauge, Outlook, Question, Unavailable

_Found = tuple[list[Unavailable], Outlook | None]


class GpuMonitor:
    def __init__(
        self,
        config: Config,
        inventory: Inventory,
        overlay: Overlay,
        rounds: Rounds,
        log: Callable[[str], None],
    ) -> None:
        self._inventory = inventory
        self._overlay = overlay
        self._rounds = rounds
        self._log = log
        self._folder = config.lock_dir
        # The URI outlives a broker, as do the locks that its shell holds.
        self._holder = hostlocks.holder_id(inventory.host + config.uri)
        self._driver = drivers.start()
        self._gauges = [Gauge()] * len(inventory.gpus)
        self._prober = Prober(
            inventory,
            self._driver,
            self._folder,
            self._holder,
            skip_busy=config.settings["gpus.skip-busy"],
        )

    @receives(QUESTIONS)
    def _ask(self, *members: Any) -> None:
        token = trio.lowlevel.current_trio_token()
        trio.lowlevel.start_thread_soon(
            lambda: self._look(Question(*members)), lambda result: self._hand_over(token, result.unwrap())
        )

    def _look(self, question: Question) -> _Found | str:
        try:
            # A job is waiting for the answer to a claim, so that reads no more than it must.
            for gpu in range(len(self._gauges)) if question.load else set().union(*question.claims):
                self._gauges[gpu] = self._gauge(self._inventory.gpus[gpu].uuid, question.is_listing)
            return self._prober.look(question)
        except Exception:
            return traceback.format_exc()

    def _gauge(self, uuid: str | None, by_process: bool) -> Gauge:
        reading = self._driver.read(uuid, by_process) if uuid else Reading()
        return Gauge(
            reading.used_memory, reading.utilization, reading.tells_whose_memory() if by_process else None
        )

    def _hand_over(self, token: trio.lowlevel.TrioToken, result: _Found | str) -> None:
        try:
            token.run_sync_soon(self._answer, result)
        except trio.RunFinishedError:
            pass

    def _answer(self, result: _Found | str) -> None:
        if isinstance(result, str):
            self._log(f"looking at the GPUs failed\n{result}")
            gpus = range(len(self._inventory.gpus))
            result = [Unavailable(gpu, BUSY, "could not be checked; see lwj dmesg") for gpu in gpus], None
        unavailable, outlook = result
        rank = self._inventory.rank
        self._overlay.send([0], ANSWERS, rank, unavailable, self._folder, self._holder, self._gauges, outlook)
        self._rounds.wake()
