"""The first calls that a worker makes, which turn it into a child of its caller as `spawn` would."""

import itertools
import multiprocessing
import os
import sys
import traceback
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from lwj.api.calls.script import Script, main_module
from lwj.errors import LwjError


def _authkey() -> bytes:
    return bytes(multiprocessing.current_process().authkey)


@dataclass(frozen=True)
class Preparation:
    path: list[str] | None  # A remote client's means nothing on the instance's host.
    script: Script | None
    by_name: bool  # Whether the script's functions go by name, and so have the globals that its import made.
    resource_tracker: Any = None
    start_method: str | None = None  # For the processes that a call starts, if the caller has chosen one.
    argv: list[str] = field(default_factory=lambda: sys.argv)
    authkey: bytes = field(default_factory=_authkey, repr=False)  # A manager's proxies need it.
    number: int = field(default_factory=itertools.count(1).__next__)
    version: tuple[int, int] = sys.version_info[:2]

    def __call__(self) -> None:
        if self.version != sys.version_info[:2]:
            theirs, ours = ("{}.{}".format(*version) for version in (self.version, sys.version_info))
            cause = f"Python {ours} on {os.uname().nodename} cannot run functions of Python {theirs}"
            raise LwjError(f"{cause}; use the same version on both hosts")
        sys.path[:] = dict.fromkeys([*(self.path or [os.getcwd()]), *sys.path])
        sys.argv[:] = self.argv
        process = multiprocessing.current_process()
        process.name, process.authkey = f"lwj-{os.environ['FLUX_JOB_ID']}", self.authkey
        process._identity = (self.number,)  # Programs number their workers by this.
        if self.start_method in multiprocessing.get_all_start_methods():  # loky adds its own.
            multiprocessing.set_start_method(self.start_method, force=True)
        if self.resource_tracker:
            _share_resource_tracker(self.resource_tracker)
        try:
            main_module.install(self.script)
        except (Exception, SystemExit):
            if self.by_name:
                raise
            traceback.print_exc()  # A function that goes by value may well do without the script.
        if not self.by_name:
            main_module.let_calls_replace_all()


def initialize(initializer: Callable[..., object], initargs: tuple[Any, ...]) -> None:
    initializer(*initargs)
    main_module.keep_all()


def resource_tracker_to_share() -> object:
    """A worker's own tracker would remove the caller's shared memory when the worker ends."""
    if "multiprocessing.shared_memory" not in sys.modules:
        return None
    from multiprocessing import resource_sharer, resource_tracker

    return resource_sharer.DupFd(resource_tracker.getfd())  # type: ignore[arg-type]


def _share_resource_tracker(descriptor: Any) -> None:
    from multiprocessing import resource_tracker

    with suppress(OSError):  # In a container, the caller's files may be out of reach.
        resource_tracker._resource_tracker._fd = descriptor.detach()  # type: ignore[attr-defined]
