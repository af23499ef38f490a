"""The SSH hosts of an instance, as its store keeps them.

workers.add-ssh {hosts, options, cwd, environ}   Answered once each host has joined, or has failed to.
"""

import errno
import secrets
from collections.abc import Callable
from dataclasses import asdict
from functools import partial
from typing import Any

import trio

from lwj import wire
from lwj.client import ssh
from lwj.errors import LwjError, quoted
from lwj.instance import arguments
from lwj.workers import name_for
from lwj_broker.core.rounds import Rounds
from lwj_broker.core.router import Effect, Request, handles
from lwj_broker.sched.scheduler import Scheduler
from lwj_broker.storage.store import Store
from lwj_broker.workers.admission import Admission
from lwj_broker.workers.pool import WorkerPool
from lwj_broker.workers.roster import Worker
from lwj_broker.workers.ssh.host import Facts, SshHost

_SCHEMA = "CREATE TABLE IF NOT EXISTS ssh_hosts (name TEXT PRIMARY KEY, facts BLOB NOT NULL)"
_SAVE = "REPLACE INTO ssh_hosts VALUES (?, ?)"


def renew_tags(store: Store) -> None:
    """So that no connection finds a worker that was started under the old ones."""
    store.declare(_SCHEMA)
    for name, packed in store.read("SELECT name, facts FROM ssh_hosts").fetchall():
        store.write(_SAVE, (name, wire.pack(wire.unpack(packed) | {"tag": _new_tag()})))


def _new_tag() -> str:
    return secrets.token_hex(8)


class SshHosts:
    taken_names: Callable[[], set[str]]  # Of every kind of source.

    def __init__(
        self,
        pool: WorkerPool,
        admission: Admission,
        scheduler: Scheduler,
        store: Store,
        rounds: Rounds,
        nursery: trio.Nursery,
    ) -> None:
        store.declare(_SCHEMA)
        self.pool = pool
        self.admission = admission
        self.scheduler = scheduler
        self._store = store
        self._rounds = rounds
        self._nursery = nursery
        self._scopes: dict[str, trio.CancelScope] = {}
        rows = store.read("SELECT name, facts FROM ssh_hosts ORDER BY name")
        self._hosts = {name: SshHost(Facts(**wire.unpack(facts)), self) for name, facts in rows}
        for host in self._hosts.values():
            # The command that was adding it has failed with the last broker.
            host.facts.is_removed |= not (host.facts.inventory or host.facts.is_paused or host.worker)

    @property
    def sources(self) -> list[SshHost]:
        return list(self._hosts.values())

    def resume(self) -> None:
        for host in self._hosts.values():
            self._start(host)

    def hear(self, worker: Worker) -> None:
        if (host := self._hosts.get(worker.source or "")) and host.facts.tag == worker.tag:
            host.hear(worker)
            self.pool.reconsider()

    def stop_connecting(self) -> None:
        """The instance is ending. The links that are up last until their workers have left."""
        for name, scope in self._scopes.items():
            if not ((worker := self._hosts[name].worker) and worker.is_connected):
                scope.cancel()
            self._hosts[name].is_ending = True

    def save(self, host: SshHost) -> None:
        self._store.write(_SAVE, (host.name, wire.pack(asdict(host.facts))))

    @handles("workers.add-ssh", Effect.ADDS)
    def add(
        self, request: Request, hosts: list[str], options: dict[str, Any], cwd: str, environ: dict[str, str]
    ) -> None:
        added: dict[str, SshHost] = {}
        for destination in hosts:
            ssh.destination(destination)
            name = name_for(destination)
            if name in added:
                raise LwjError(f"the host {quoted(name)} is named twice; name it once")
            self._refuse_taken(name)
            facts = Facts(name, destination, _new_tag(), arguments(options), environ, cwd)
            added[name] = SshHost(facts, self)
        for host in added.values():
            self._hosts[host.name] = host
            self.save(host)
            self._rounds.after_commit(partial(self._start, host))
        request.hold()
        self._nursery.start_soon(self._answer, request, list(added.values()))

    def _refuse_taken(self, name: str) -> None:
        if name in self._hosts and self._hosts[name].is_removed:
            cause = f"the source {quoted(name)} is still being removed"
            raise LwjError(f"{cause}; add it when it has gone from lwj workers list", errno.EEXIST)
        if (is_source := name in self.taken_names()) or self.pool.roster.named(name):
            kind = "source" if is_source else "worker"
            raise LwjError(f"there is a {kind} {quoted(name)} already; see lwj workers list", errno.EEXIST)

    async def _answer(self, request: Request, hosts: list[SshHost]) -> None:
        """Those that could not join are not kept. The others are."""
        for host in hosts:
            await host.tried.wait()
        for host in hosts:
            if host.is_removed:
                host.fault = LwjError(f"{host.name} was removed meanwhile")
        failed = [host for host in hosts if host.is_removed or not host.facts.inventory]
        for host in failed:
            if not host.is_removed:
                host.remove(force=True)
        self.pool.reconsider()
        joined = [host for host in hosts if host not in failed]
        if failed:
            causes = [str(host.fault or f"{host.facts.host} hung up") for host in failed]
            causes += [f"{', '.join(host.name for host in joined)} joined"] * bool(joined)
            request.fail(LwjError(". ".join(causes), errno.EHOSTUNREACH))
            return
        notes = [
            f"{host.facts.host} has no folder {quoted(host.facts.cwd)}, so jobs that you submit here will "
            "fail there; make it, or submit from a folder that both hosts have"
            for host in joined
            if host.lacks_folder
        ]
        request.reply({"sources": [host.name for host in joined], "notes": notes})

    def _start(self, host: SshHost) -> None:
        if host.name not in self._scopes:  # A host may be added before the others are resumed.
            self._scopes[host.name] = trio.CancelScope()
            self._nursery.start_soon(self._run, host)

    async def _run(self, host: SshHost) -> None:
        with self._scopes[host.name]:
            await host.keep_connected()
        del self._scopes[host.name]
        host.tried.set()
        if host.is_removed and not host.worker:
            del self._hosts[host.name]
            self._store.write("DELETE FROM ssh_hosts WHERE name = ?", [host.name])
            self._rounds.wake()
