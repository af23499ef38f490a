"""Whether this system ends a user's processes at logout, as systemd-logind can be set to."""

import re
from pathlib import Path

from lwj.host import users

REMEDY = "run loginctl enable-linger, and start lwj under systemd-run --user --scope"
_CONFIG_FOLDERS = ("usr/lib/systemd", "usr/local/lib/systemd", "run/systemd", "etc/systemd")  # The last wins.


def kills_processes(uid: int, root: Path = Path("/")) -> bool:
    """For the calling process: one that is outside every login session is safe."""
    if not re.search(r"/session-[^/]+\.scope", _text(root / "proc/self/cgroup")):
        return False
    settings = _logind_settings(root)
    user = users.name_of(uid) or str(uid)
    only = settings.get("KillOnlyUsers", "").split()
    if user in settings.get("KillExcludeUsers", "" if only else "root").split():
        return False
    return user in only if only else settings.get("KillUserProcesses") in ("yes", "true", "on", "1")


def _logind_settings(root: Path) -> dict[str, str]:
    folders = [root / folder for folder in _CONFIG_FOLDERS]
    main = next(filter(None, (_text(folder / "logind.conf") for folder in reversed(folders))), "")
    drop_ins = {path.name: path for folder in folders for path in folder.glob("logind.conf.d/*.conf")}
    # The stock file shows, as a comment, the default with which the distribution built logind.
    settings = dict(re.findall(r"(?m)^#(KillUserProcesses)=(\w+)", main))
    for text in (main, *(_text(drop_ins[name]) for name in sorted(drop_ins))):
        settings.update(re.findall(r"(?m)^[ \t]*(Kill\w+)[ \t]*=[ \t]*(.*?)\s*$", text))
    return settings


def _text(path: Path) -> str:
    try:
        return path.read_text(errors="replace")
    except OSError:
        return ""
