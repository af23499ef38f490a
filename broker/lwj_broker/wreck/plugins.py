"""Naming, in each start request, the Lua plugins that the job's shells are to run."""

import os
from collections.abc import Callable, Mapping
from typing import Any

PLUGIN_PATTERN = "wrexec.lua_pattern"
NO_PLUGINS = "/dev/null/*.lua"  # Matches nothing. Scripts that do not quote it would lose an empty one.


def plugin_finder(attributes: Mapping[str, str], folder: str) -> Callable[[object, dict[str, Any]], None]:
    """A hook for `StartRequestWriter.own_hooks`. It looks for each job, so a new file counts from the next.

    A relative pattern starts at `folder`.
    """

    def find(_job: object, own: dict[str, Any]) -> None:
        if (pattern := attributes[PLUGIN_PATTERN]) != NO_PLUGINS:
            from glob import glob

            if files := sorted(glob(pattern, root_dir=folder)):
                own["plugins"] = [os.path.join(folder, file) for file in files]

    return find
