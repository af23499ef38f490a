"""The settings that apply to a submission. A client sends its files' contents, which are parsed once."""

import json
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

from lwj import settings_paths
from lwj.settings import BUILT_IN, READ_AT_START, Settings, parse
from lwj_broker.core.config import Config
from lwj_broker.core.router import Request, handles

Contents = Mapping[str, bytes | None]  # By path; None for a file that does not exist.

_parse = lru_cache(16)(parse)


class SettingsFiles:
    def __init__(self, config: Config) -> None:
        """The file of `lwj start --config` takes the place of every submitter's own."""
        self._config = config
        self.unapplied = lru_cache(16)(self._unapplied)
        self._own_user_file = config.settings_file or settings_paths.user_file()

    def load(
        self, user_file: str | None, site_files: list[str], contents: Contents | None = None
    ) -> Settings:
        """A file is read here only if no client has sent it, as for the run of a cron job."""
        user_file = self._config.settings_file or user_file or self._own_user_file
        paths = (settings_paths.SYSTEM_FILE, *settings_paths.site_files(), *site_files, user_file)
        sent = contents or {}
        return _parse(
            tuple((path, sent[path] if path in sent else settings_paths.read(path)) for path in paths)
        )

    @handles("settings.unapplied")
    def unapplied_for_client(
        self, request: Request, user_file: str, site_files: list[str], contents: dict[str, bytes | None]
    ) -> list[str]:
        return self.unapplied(self.load(user_file, site_files, contents))

    def _unapplied(self, wanted: Settings) -> list[str]:
        """A warning for each setting that this instance has read otherwise at its start."""
        held, warnings = self._config.settings, []
        for name in READ_AT_START:
            # A submitter whose files are silent has no wish, unless it has just been taken out of one.
            is_wished = wanted.origin(name) != BUILT_IN or held.origin(name) in wanted.files
            if is_wished and wanted[name] != held[name]:
                is_own = self._config.restart and self._own_user_file in wanted.files
                remedy = "lwj restart takes it up" if is_own else "start an instance with it"
                change = f"{name} is {_shown(wanted[name])} in your settings"
                warnings.append(f"{change}, but this instance still has {_shown(held[name])}; {remedy}")
        return warnings


def _shown(value: Any) -> str:
    return "none" if value is None else f"{value:g}" if isinstance(value, float) else json.dumps(value)
