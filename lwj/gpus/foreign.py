"""Words for a process that computes on a GPU without being a job's."""

from pathlib import Path

from lwj.errors import printable
from lwj.host import users

# Desktops that open a compute context. The kernel keeps 15 characters of a name.
_DISPLAY_SERVERS = ("Xorg", "Xwayland", "gnome-shell", "gnome-remote-de", "kwin_", "mutter", "cosmic-comp")


def describe(pid: int, ignored_user: int | None = None) -> str | None:
    """None for one that does not count. Raises `OSError` if it cannot be seen from here."""
    process = Path(f"/proc/{pid}")
    uid, name = process.stat().st_uid, (process / "comm").read_text(errors="replace").strip()
    if name == "X" or name.startswith(_DISPLAY_SERVERS) or uid == ignored_user:
        return None
    return f"{users.label_of(uid)} (process {pid}, {printable(name)})"
