"""The mounted file systems, as /proc/PID/mountinfo lists them."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from lwj.host.sysfs import read_text

OWN_PROCESS = Path("/proc/self")


class Mount(NamedTuple):
    root: Path  # The folder of the file system that appears at `point`.
    point: Path
    kind: str
    options: list[str]  # Those of the file system.


def mounts(process: Path = OWN_PROCESS) -> Iterator[Mount]:
    for line in filter(None, read_text(process / "mountinfo").split("\n")):
        _, _, _, root, point, *_, kind, _, options = line.split(" ")
        yield Mount(_unescaped(root), _unescaped(point), kind, options.split(","))


def mount_of(path: str, process: Path = OWN_PROCESS) -> Mount | None:
    """The mount that holds `path`. Of several at one point, the last hides the others."""
    by_point = {mount.point: mount for mount in mounts(process)}
    folder = Path(path).resolve()
    return next((by_point[above] for above in (folder, *folder.parents) if above in by_point), None)


def _unescaped(path: str) -> Path:
    return Path(re.sub(r"\\([0-7]{3})", lambda code: chr(int(code[1], 8)), path))
