"""Which of a host's real GPUs `lwj start --gpus N` takes: those that nobody is using, if there are enough."""

import json
import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from lwj.errors import LwjError
from lwj.gpus import drivers
from lwj.host import hostlocks
from lwj.resource.inventory import Gpu
from lwj_broker.core.config import Config


def choose(gpus: Sequence[Gpu], count: int, config: Config) -> list[Gpu]:
    """The choice is noted, since a broker that takes over must find its jobs' GPUs at the same indexes."""
    note = Path(config.runtime_dir, "gpus")
    try:
        chosen = json.loads(note.read_text())
    except (OSError, ValueError):
        chosen = []
    if sum(gpu.uuid in chosen for gpu in gpus) != count:
        # Release 0.1 made no note, and its jobs run on the first ones.
        order = gpus if config.is_successor else sorted(gpus, key=lambda gpu: _is_in_use(gpu, config))
        chosen = [gpu.uuid for gpu in order[:count]]
        with suppress(OSError):
            note.write_text(json.dumps(chosen))
    return [gpu for gpu in gpus if gpu.uuid in chosen]


def _is_in_use(gpu: Gpu, config: Config) -> bool:
    assert gpu.uuid
    asker = hostlocks.holder_id(os.uname().nodename + config.uri)
    try:
        with hostlocks.shared_folder(config.lock_dir) as folder:
            return bool(
                hostlocks.gpu_holders(folder, gpu.uuid, asker) or drivers.start().computing_pids(gpu.uuid)
            )
    except (OSError, LwjError):
        return True
