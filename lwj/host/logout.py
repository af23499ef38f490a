"""Whether this system ends a user's processes at logout, as systemd-logind can be set to."""

import re
import subprocess
from pathlib import Path

from lwj.host import users
from lwj.host.mounts import OWN_PROCESS
from lwj.host.sysfs import read_text

REMEDY = "run loginctl enable-linger, and start lwj under systemd-run --user --scope"
_QUERY = (
    *("busctl", "get-property", "org.freedesktop.login1", "/org/freedesktop/login1"),
    *("org.freedesktop.login1.Manager", "KillUserProcesses", "KillOnlyUsers", "KillExcludeUsers"),
)
_TIMEOUT = 2


def kills_processes(uid: int, process: Path = OWN_PROCESS) -> bool:
    """Ask logind for the settings in force. A process outside every login session is safe."""
    if not re.search(r"/session-[^/]+\.scope", read_text(process / "cgroup")):
        return False
    try:
        answer = subprocess.run(_QUERY, capture_output=True, text=True, timeout=_TIMEOUT, check=True)
        # Each line is a type and a value: `b true`, or `as 2 "ann" "bob"`.
        kills, only, excluded = answer.stdout.splitlines()
    except (OSError, ValueError, subprocess.SubprocessError):
        return False
    user = f'"{users.name_of(uid) or uid}"'
    if user in (excluded.split()[2:] or ['"root"']):
        return False
    return user in only.split() if only.split()[2:] else kills == "b true"
