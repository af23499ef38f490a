"""Naming, in each start request, the Lua plugins that the job's shells are to run."""

import os
from collections.abc import Callable, Mapping
from typing import Any

from lwj_broker.admin.attributes import NO_PLUGINS, PLUGIN_PATTERN
from lwj_broker.job.job import Job


def plugin_finder(attributes: Mapping[str, str], folder: str) -> Callable[[Job, dict[str, Any]], None]:
    """A hook for `StartRequestWriter.own_hooks`. It looks for each job, so a new file counts from the next.

    A relative pattern starts at `folder`.
    """

    def find(_job: Job, own: dict[str, Any]) -> None:
        if (pattern := attributes[PLUGIN_PATTERN]) != NO_PLUGINS:
            from glob import glob

            if files := sorted(glob(pattern, root_dir=folder)):
                own["plugins"] = [os.path.join(folder, file) for file in files]

    return find
