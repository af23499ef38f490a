"""One thread and one connection that follow the states of any number of jobs."""

import json
import os
import select
import threading
from typing import Protocol

from lwj import wire
from lwj.client import Client, DisconnectedError, connect, refusal
from lwj.errors import LwjError
from lwj.job import states


class Observer(Protocol):
    """Called in the watcher's thread."""

    def entered(self, state: str, client: Client) -> None:
        """`client` is free for calls of its own."""

    def lost(self, error: LwjError) -> None:
        """The job, or the instance, has gone."""


class JobWatcher:
    """The thread lives while there are jobs to follow, so the program waits for them before it exits."""

    def __init__(self, uri: str) -> None:
        self._uri = uri
        self._lock = threading.Lock()
        self._observers: dict[int, Observer] = {}
        self._unasked: list[int] = []
        self._thread: threading.Thread | None = None
        self._bell = -1

    def watch(self, job_id: int, observer: Observer) -> None:
        with self._lock:
            self._observers[job_id] = observer
            self._unasked.append(job_id)
            if self._thread is None:
                self._bell = os.eventfd(0)
                self._thread = threading.Thread(target=self._run, name="lwj-watcher", daemon=False)
                self._thread.start()
            os.eventfd_write(self._bell, 1)

    def join(self) -> None:
        if (thread := self._thread) and thread is not threading.current_thread():
            thread.join()

    def _run(self) -> None:
        while not self._retire_if_idle():
            try:
                with connect(self._uri) as client, connect(self._uri) as spare:
                    self._follow_through_restarts(client, spare)
            except LwjError as error:
                with self._lock:
                    lost, self._observers, self._unasked = self._observers, {}, []
                for observer in lost.values():
                    observer.lost(error)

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
                with self._lock:
                    self._unasked = list(self._observers)

    def _follow(self, client: Client, spare: Client) -> None:
        job_of_tag: dict[int, int] = {}
        poller = select.poll()
        poller.register(client, select.POLLIN)
        poller.register(self._bell, select.POLLIN)
        while self._observers:
            with self._lock:
                unasked, self._unasked = self._unasked, []
            for job_id in unasked:
                job_of_tag[client.send("kvs.watch", {"key": f"lwj.{job_id}.state"})] = job_id
            if frame := client.take():
                tag = frame[1]
                if tag in job_of_tag and self._tell(job_of_tag[tag], frame, spare):
                    del job_of_tag[tag]
                    client.hang_up(tag)
                continue
            for fd, _ in poller.poll():
                if fd == self._bell:
                    os.eventfd_read(fd)
                else:
                    client.read()

    def _tell(self, job_id: int, frame: "wire.Frame", spare: Client) -> bool:
        """Returns whether that was the last of the job."""
        kind, _, payload = frame
        observer = self._observers[job_id]
        try:
            if kind == wire.ERROR:
                raise refusal(payload)
            if payload["entry"] is None:
                raise LwjError(f"job {job_id} was purged before its result was read")
            state = json.loads(payload["entry"])
            observer.entered(state, spare)
            if state not in states.ENDED:
                return False
        except LwjError as error:
            observer.lost(error)
        with self._lock:
            del self._observers[job_id]
        return True
