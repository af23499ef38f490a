"""The settings files. A command reads its own, and the broker parses them, since that is slow to load."""

import os
import stat

from lwj.errors import LwjError, quoted
from lwj.limits import TEXT_FILE_BYTES
from lwj.units import format_size

SYSTEM_FILE = "/etc/lwj/config.toml"


def user_file() -> str:
    folder = os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config")
    return os.path.abspath(os.environ.get("LWJ_CONFIG") or f"{folder}/lwj/config.toml")


def site_files() -> list[str]:
    """The site's settings other than `SYSTEM_FILE`, which always counts."""
    path = os.environ.get("LWJ_SITE_CONFIG")
    return [os.path.abspath(path)] if path else []


def read(path: str) -> bytes | None:
    """None if there is no such file. A pipe is refused, since several commands read the settings in turn."""
    try:
        status = os.stat(path)
    except (OSError, ValueError):
        return None
    if not (stat.S_ISREG(status.st_mode) or path == os.devnull):
        raise LwjError(f"the settings in {quoted(path)} are no plain file; save them in one")
    if status.st_size > TEXT_FILE_BYTES:
        cause = f"{quoted(path)} passes the limit of {format_size(TEXT_FILE_BYTES)}"
        raise LwjError(f"{cause}; check that it is the right file, or split it")
    try:
        with open(path, "rb") as file:
            return file.read()
    except OSError as error:
        raise LwjError(f"cannot read {quoted(path)}: {error.strerror}; check the path") from None


def of_submitter() -> dict[str, object]:
    """The part of a submission that tells the broker which settings apply to it."""
    own, sites = user_file(), site_files()
    return {"user_file": own, "site_files": sites, "contents": {path: read(path) for path in (*sites, own)}}
