"""How a task reports its values. Each stands in the KVS as `lwj.N.values.NAME`."""

import math
import os
import sys
import threading
import time
from collections.abc import Mapping
from typing import Any

from lwj import limits
from lwj.client import Client, DisconnectedError
from lwj.errors import LwjError, quoted
from lwj.kvs_values import to_json
from lwj.sweeps.value_keys import key_of

_SHORTEST_PAUSE, _LONGEST_PAUSE = 0.1, 1.0  # Seconds between commits.
_PAUSE_PER_WAIT = 20


def report(values: Mapping[str, object] | None = None, /, **more: object) -> None:
    """Record this job's latest values for `lwj results`, as in `lwj.report(loss=0.3, step=10)`.

    A value is a number, a string, a truth value, or a tensor with one element. Give names such as
    `val/loss` in a mapping. The call never waits, so it suits every training step: the values are sent
    in the background, at most ten times a second, and once more as the program exits. Outside a job it
    does nothing.
    """
    latest = {checked_name(name): _plain(name, value) for name, value in {**(values or {}), **more}.items()}
    _sender.add(latest)


def job_of_this_process() -> tuple[str, str] | None:
    """Its instance's URI, and its id."""
    uri, job_id = os.environ.get("FLUX_URI"), os.environ.get("FLUX_JOB_ID")
    return (uri, job_id) if uri and job_id else None


def commit(client: Client, job_id: str, values: Mapping[str, object]) -> None:
    ops = [("put", key_of(job_id, name), to_json(value)) for name, value in values.items()]
    client.call("kvs.commit", {"ops": ops}, repeatable=True)


def checked_name(name: object) -> str:
    if not (isinstance(name, str) and 0 < len(name) <= limits.NAME_CHARACTERS):
        raise LwjError(f"{quoted(name)} cannot name a value; use a short word such as loss or val/loss")
    return name


def _plain(name: str, value: Any) -> object:
    if hasattr(value, "tolist"):  # Of NumPy, PyTorch or JAX.
        value = value.tolist()
        while isinstance(value, list) and len(value) == 1:
            (value,) = value
    if isinstance(value, float) and not math.isfinite(value):
        return str(value)  # JSON has no word for these.
    if value is None or isinstance(value, float | int | str):
        return value
    raise LwjError(f"{quoted(name)} is a {type(value).__name__}; report a number or a string")


class _Sender:
    """Its thread lives only while values are unsent. It is no daemon, so an exit waits for the last ones."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._job = job_of_this_process()
        self._lock = threading.Lock()
        self._unsent: dict[str, object] = {}
        self._is_sending = self._has_warned = False
        self._client: Client | None = None
        self._next_commit = 0.0

    def add(self, values: Mapping[str, object]) -> None:
        if not self._job:
            return
        with self._lock:
            self._unsent.update(values)
            if self._is_sending:
                return
            self._is_sending = True
        if threading.main_thread().is_alive():
            threading.Thread(target=self._send_all, name="lwj.report", daemon=False).start()
        else:  # The program is exiting, and would not wait for a new thread.
            self._send_all()

    def _send_all(self) -> None:
        main = threading.main_thread()
        while True:
            if main.is_alive():
                main.join(max(self._next_commit - time.monotonic(), 0))  # A sleep that the exit cuts short.
            with self._lock:
                values, self._unsent = self._unsent, {}
                self._is_sending = bool(values)
            if not values:
                return
            began = time.monotonic()
            self._send(values, may_retry=main.is_alive())
            # A broker that many tasks keep busy answers slowly, and is then asked less often.
            pause = _PAUSE_PER_WAIT * (time.monotonic() - began)
            self._next_commit = time.monotonic() + min(max(pause, _SHORTEST_PAUSE), _LONGEST_PAUSE)

    def _send(self, values: dict[str, object], *, may_retry: bool) -> None:
        assert self._job
        uri, job_id = self._job
        try:
            self._client = self._client or Client(uri)
            commit(self._client, job_id, values)
        except (LwjError, OSError, ValueError) as error:
            # A worker may be cut off from its instance for a while.
            is_passing = not self._client or isinstance(error, DisconnectedError | OSError)
            if self._client:
                self._client.close()
                self._client = None
            if is_passing and may_retry:
                with self._lock:
                    self._unsent = values | self._unsent
            elif not self._has_warned:
                self._has_warned = True
                print(f"lwj.report: some values were not recorded: {error}", file=sys.stderr)


_sender = _Sender()
os.register_at_fork(after_in_child=_sender.reset)
