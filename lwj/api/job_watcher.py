"""One thread that follows any number of jobs, through the broker's change feed."""

import os
import select
import threading
from collections.abc import Callable
from contextlib import suppress
from itertools import chain

from lwj import wire
from lwj.client import Body, Client, DisconnectedError, connect, refusal
from lwj.errors import LwjError
from lwj.idset import IdSet
from lwj.job import outcome, queries

# It gets the job's latest listing, or the error that says that the job or its instance has gone.
Observer = Callable[[Body | LwjError], None]


class JobWatcher:
    """Observers are called in its thread, which lives while there are jobs to follow."""

    def __init__(self, uri: str) -> None:
        self._uri = uri
        self._lock = threading.Lock()
        self._observers: dict[int, list[Observer]] = {}
        self._unasked: list[int] = []
        self._thread: threading.Thread | None = None
        self._bell = -1

    def watch(self, job_id: int, observer: Observer) -> None:
        with self._lock:
            self._observers.setdefault(job_id, []).append(observer)
            self._unasked.append(job_id)
            if self._thread is None:
                self._bell = os.eventfd(0)
                self._thread = threading.Thread(target=self._run, name="lwj-watcher", daemon=True)
                self._thread.start()
            os.eventfd_write(self._bell, 1)

    def unwatch(self, job_id: int, observer: Observer) -> None:
        with self._lock:
            if observer in (observers := self._observers.get(job_id, [])):
                observers.remove(observer)
                if not observers:
                    del self._observers[job_id]
                    os.eventfd_write(self._bell, 1)

    def _run(self) -> None:
        while not self._retire_if_idle():
            try:
                with connect(self._uri) as client, connect(self._uri) as spare:
                    self._follow_through_restarts(client, spare)
            except LwjError as error:
                with self._lock:
                    lost, self._observers, self._unasked = self._observers, {}, []
                for observer in chain.from_iterable(lost.values()):
                    observer(error)

    def _retire_if_idle(self) -> bool:
        with self._lock:
            if not self._observers:
                os.close(self._bell)
                self._thread = None
            return not self._observers

    def _follow_through_restarts(self, client: Client, spare: Client) -> None:
        while True:
            try:
                return self._follow(client, spare)
            except DisconnectedError:
                client.reconnect()

    def _follow(self, client: Client, spare: Client) -> None:
        poller = select.poll()
        poller.register(client, select.POLLIN)
        poller.register(self._bell, select.POLLIN)
        client.send("job.changes")
        while self._observers:
            with self._lock:
                unasked, self._unasked = self._unasked, []
            self._look_at(unasked, spare)
            if frame := client.take():
                kind, _, changes = frame
                if kind == wire.ERROR:
                    raise refusal(changes)
                client.send("job.changes", {"cursor": changes["cursor"]})
                self._look_at(self._watched_among(changes["ids"]), spare)
            elif self._observers:
                for fd, _ in poller.poll():
                    if fd == self._bell:
                        os.eventfd_read(fd)
                    else:
                        client.read()

    def _watched_among(self, changed: str | None) -> list[int]:
        """With no id set, any job may have changed."""
        with self._lock:
            if changed is not None and len(ids := IdSet.parse(changed)) < len(self._observers):
                return list(ids)
            return list(self._observers)

    def _look_at(self, ids: list[int], client: Client) -> None:
        ids = [job_id for job_id in ids if job_id in self._observers]
        listed = {job["id"]: job for job in queries.listings(client, {"ids": str(IdSet(ids))})} if ids else {}
        for job_id in ids:
            news = listed.get(job_id) or LwjError(f"job {job_id} has been purged, or never was")
            if isinstance(news, dict) and news["outcome"] and news["outcome"] != outcome.SUCCEEDED:
                with suppress(LwjError):
                    queries.info(client, job_id)  # Else `lwj start` takes the failure for unseen.
            with self._lock:
                observers = list(self._observers.get(job_id, ()))
                if isinstance(news, LwjError) or news["outcome"]:
                    self._observers.pop(job_id, None)
            for observer in observers:
                observer(news)
