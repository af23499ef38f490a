"""Wording a start request so that the jobs of one submission share nearly all of it."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

from lwj import wire
from lwj.job.fields import BROKER_ONLY_KEYS
from lwj.messages.launch import StartRequest
from lwj_broker.job.model import Job, Spec


class StartRequestWriter:
    # Each may change the fields that a submission's jobs share. Call `forget` when its answer changes.
    shared_hooks: Sequence[Callable[[dict[str, Any]], object]] = ()
    # Each may add to the fields of one job. These run for every job.
    own_hooks: Sequence[Callable[[Job, dict[str, Any]], object]] = ()

    def __init__(self) -> None:
        self._shared = lru_cache(64)(self._pack_shared)

    def forget(self) -> None:
        self._shared.cache_clear()

    def write(self, job: Job) -> StartRequest:
        own, attempt = job.own_fields, job.attempt
        for hook in self.own_hooks:
            hook(job, own)
        shared = self._shared(job.submission)
        return StartRequest(job.id, attempt.number, attempt.allocation, shared, own, attempt.follows)

    def _pack_shared(self, spec: Spec) -> bytes:
        fields = {key: value for key, value in spec.fields.items() if key not in BROKER_ONLY_KEYS}
        # Without the time, equal submissions have equal bytes, and the shell prepares for them once.
        del fields["create-time"]
        for hook in self.shared_hooks:
            hook(fields)
        return wire.pack(fields)
