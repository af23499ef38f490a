"""Cron jobs in the KVS: `cron.jobs.NAME`, and each distinct environment once under `cron.environs`."""

import hashlib
import json
from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any

from lwj.errors import LwjError, quoted
from lwj.kinds import TextTable
from lwj_broker.cron import KVS_KEY
from lwj_broker.cron.cron_job import CronJob
from lwj_broker.kvs.service import Kvs

_JOBS = f"{KVS_KEY}.jobs"
_ENVIRONS = f"{KVS_KEY}.environs"


class CronStore:
    def __init__(self, kvs: Kvs) -> None:
        self._kvs = kvs
        self._environ_of: dict[str, str] = {}
        self._users: Counter[str] = Counter()

    def load(self, complain: Callable[[str], object]) -> Iterator[CronJob]:
        entries = self._kvs.find(_JOBS)
        for key, entry in entries.items() if isinstance(entries, dict) else ():
            try:
                cron_job = CronJob.from_json(_parse(entry))
            except (ValueError, TypeError, KeyError):
                complain(f"{quoted(f'{_JOBS}.{key}')} holds no cron job, and is left alone")
            else:
                self._environ_of[cron_job.name] = cron_job.environ
                self._users[cron_job.environ] += 1
                yield cron_job

    def environ(self, cron_job: CronJob) -> dict[str, str]:
        key = f"{_ENVIRONS}.{cron_job.environ}"
        try:
            return TextTable().check(_parse(self._kvs.find(key)))
        except (ValueError, TypeError):
            raise LwjError(f"{key} no longer holds its environment; define it again with --replace") from None

    def name_environ(self, environ: dict[str, str]) -> str:
        return hashlib.blake2b(json.dumps(environ, sort_keys=True).encode(), digest_size=12).hexdigest()

    def keep_environ(self, environ: dict[str, str]) -> None:
        """Call this before the cron job that has it is put."""
        key, value = f"{_ENVIRONS}.{self.name_environ(environ)}", json.dumps(environ).encode()
        if self._kvs.find(key) != value:
            self._kvs.commit([("put", key, value)])

    def put(self, changes: dict[str, CronJob | None]) -> None:
        """Store cron jobs by name; `None` removes one."""
        ops: list[tuple[str, str, bytes | None]] = []
        dropped = set()
        for name, cron_job in changes.items():
            key = f"{_JOBS}.{name.replace('.', '%2E')}"
            if old := self._environ_of.pop(name, None):
                self._users[old] -= 1
                dropped.add(old)
            if cron_job:
                self._environ_of[name] = cron_job.environ
                self._users[cron_job.environ] += 1
            ops.append(
                ("put", key, json.dumps(cron_job.to_json()).encode()) if cron_job else ("unlink", key, None)
            )
        ops += [("unlink", f"{_ENVIRONS}.{name}", None) for name in dropped if not self._users[name]]
        self._kvs.commit(ops)


def _parse(entry: object) -> Any:
    if not isinstance(entry, bytes):
        raise TypeError
    return json.loads(entry)
