"""The settings that apply to a submission. Their files are read again only when they have changed."""

import os
from functools import lru_cache

from lwj import settings_paths
from lwj.settings import Settings, load


class SettingsFiles:
    def __init__(self, instance_file: str | None) -> None:
        """The file of `lwj start --config` takes the place of every submitter's own."""
        self._instance_file = instance_file

    def load(self, user_file: str | None, site_files: list[str]) -> Settings:
        user_file = self._instance_file or user_file or settings_paths.user_file()
        sites = (*settings_paths.site_files(), *site_files)
        return _load(user_file, sites, tuple(map(_version, (settings_paths.SYSTEM_FILE, user_file, *sites))))


@lru_cache(16)
def _load(user_file: str, site_files: tuple[str, ...], versions: object) -> Settings:
    """`versions` only keeps the cache from serving a file that has changed."""
    return load(user_file, site_files)


def _version(path: str) -> object:
    try:
        status = os.stat(path)
    except (OSError, ValueError):
        return None
    return status.st_ino, status.st_size, status.st_ctime_ns
