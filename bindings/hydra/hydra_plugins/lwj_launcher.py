"""`hydra/launcher=lwj`. Hydra imports this at every start, so the work is in `lwj.hydra`."""

from collections.abc import Sequence
from typing import Any

from hydra.core.config_store import ConfigStore
from hydra.plugins.launcher import Launcher

from lwj.job.keywords import ARRAY_KEYWORDS


class LwjLauncher(Launcher):
    def __init__(self, **options: Any) -> None:
        self._options = options

    def setup(self, *, hydra_context: Any, task_function: Any, config: Any) -> None:
        from lwj.hydra import Sweep

        self._sweep = Sweep(hydra_context, task_function, config, self._options)

    def launch(self, job_overrides: Sequence[Sequence[str]], initial_job_idx: int) -> Sequence[Any]:
        return self._sweep.launch(job_overrides, initial_job_idx)


_CONFIG = {
    "_target_": f"{__name__}.LwjLauncher",
    "_convert_": "all",
    **dict.fromkeys((*ARRAY_KEYWORDS, "python")),
}
ConfigStore.instance().store(group="hydra/launcher", name="lwj", node=_CONFIG, provider="lwj")
