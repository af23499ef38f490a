"""Wording a start request so that the jobs of one submission share nearly all of it."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

from lwj import wire
from lwj.messages.launch import StartRequest
from lwj_broker.job.job import Job, Spec


class StartRequestWriter:
    def __init__(self) -> None:
        # Each may change the fields that a submission's jobs share. Call `forget` when its outcome changes.
        self.shared_hooks: list[Callable[[dict[str, Any]], object]] = []
        # Each may add to the fields of one job. These run for every job.
        self.own_hooks: list[Callable[[Job, dict[str, Any]], object]] = []
        self._shared = lru_cache(64)(self._pack_shared)

    def forget(self) -> None:
        self._shared.cache_clear()

    def write(self, job: Job) -> StartRequest:
        own = job.own.copy()
        allocation, after = own.pop("seats"), own.pop("follows", None)
        for hook in self.own_hooks:
            hook(job, own)
        return StartRequest(job.id, job.attempt, allocation, self._shared(job.spec), own, after)

    def _pack_shared(self, spec: Spec) -> bytes:
        fields = spec.fields.copy()
        # Without the time, equal submissions have equal bytes, and the shell prepares for them once.
        del fields["create-time"]
        for hook in self.shared_hooks:
            hook(fields)
        return wire.pack(fields)
