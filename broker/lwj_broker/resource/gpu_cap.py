"""The setting `gpus.max`, which takes effect while the instance runs."""

from collections.abc import Callable
from contextlib import suppress

from lwj.errors import LwjError
from lwj.settings import Settings
from lwj_broker.core.rounds import Rounds
from lwj_broker.core.router import Request, handles
from lwj_broker.job.model import Spec
from lwj_broker.sched.scheduler import Scheduler

_LOOK_SECONDS = 1


class GpuCap:
    """It is read at each submission that wants GPUs, and each second while such a job waits."""

    def __init__(self, scheduler: Scheduler, load_settings: Callable[[], Settings], rounds: Rounds) -> None:
        self._scheduler = scheduler
        self._load_settings = load_settings
        self._rounds = rounds
        self._is_watching = False

    @handles("settings.reload")
    def reload(self, request: Request | None = None) -> None:
        with suppress(LwjError):  # Its user may be in the middle of editing the file.
            if (most := self._load_settings()["gpus.max"]) != self._scheduler.max_gpus:
                self._scheduler.max_gpus = most
                self._rounds.wake()
        if not self._is_watching:
            self._is_watching = True
            self._rounds.call_later(_LOOK_SECONDS, self._look)

    def check(self, spec: Spec) -> None:
        if spec.request.gpus:
            self.reload()

    def _look(self) -> None:
        self._is_watching = False
        if self._scheduler.demand.gpu_jobs:
            self.reload()
