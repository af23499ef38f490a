"""The paths of the settings files. Commands send these paths, and the broker does the reading."""

import os

SYSTEM_FILE = "/etc/lwj/config.toml"


def user_file() -> str:
    folder = os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config")
    return os.path.abspath(os.environ.get("LWJ_CONFIG") or f"{folder}/lwj/config.toml")


def site_files() -> list[str]:
    """The site's settings other than `SYSTEM_FILE`, which always counts."""
    path = os.environ.get("LWJ_SITE_CONFIG")
    return [os.path.abspath(path)] if path else []


def of_submitter() -> dict[str, object]:
    """The part of a submission that tells the broker which settings apply to it."""
    return {"user_file": user_file(), "site_files": site_files()}
