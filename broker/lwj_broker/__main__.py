"""`python -m lwj_broker`, which `lwj start` and the default instance's first client run.

Imports come late, so that the broker has forked, and its job shell is loading, before the slow ones.
"""

from __future__ import annotations

import errno
import gc
import os
import sys
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from lwj import options, wire
from lwj.errors import LwjError, printable
from lwj.given_environ import undo_locale_coercion
from lwj.host.signals import survive_warnings
from lwj.instance import BROKER_OPTIONS
from lwj_broker.main.detaching import leave_the_starter_behind

if TYPE_CHECKING:
    from lwj_broker.core.config import Config
    from lwj_broker.core.lifetime import Lifetime
    from lwj_broker.core.log import Log
    from lwj_broker.overlay.wiring import Wiring


class _Starter:
    """Whoever waits to hear, once, whether the instance came up."""

    def __init__(self, fd: int | None) -> None:
        self._fd = fd
        self.has_been_told = False

    def tell(self, kind: int, payload: object) -> None:
        self.has_been_told = True
        if self._fd is not None:
            with suppress(BrokenPipeError), open(self._fd, "wb") as pipe:
                pipe.write(wire.frame(kind, 0, payload))


def _serve(config: Config, wiring: Wiring, starter: _Starter) -> tuple[int, bool]:
    """Returns the exit code, and whether the state has been kept."""
    from lwj_broker.launch import shell_process

    shell = shell_process.find_or_start(config.runtime_dir)
    import trio

    from lwj_broker.main.assemble import assemble
    from lwj_broker.storage.store import Store

    def on_ready() -> None:
        os.chdir("/")
        # What was loaded stays for good, so the collector need never look at it.
        gc.freeze()
        gc.enable()
        starter.tell(wire.REPLY, {"pid": os.getpid(), "rank": config.rank, "uri": config.uri})

    store = None

    async def live() -> tuple[int, bool]:
        nonlocal store
        async with trio.open_nursery() as nursery:
            if config.is_read_only:
                from lwj_broker.storage.copies import copy_for_reading

                copy_for_reading(config.given["read_only"], config.state_dir)
            store = None if config.rank else Store(config.state_dir)
            broker = assemble(config, wiring, shell, store, nursery)
            await broker.run(on_ready)
            nursery.cancel_scope.cancel()
        if store:
            store.close()
            _hand_over_results(config, broker.lifetime, broker.log)
        if broker.lifetime.has_failed and not config.is_started_by_parent:
            broker.log.bug(f"the broker has ended, for {broker.lifetime.cause}")
        return int(broker.lifetime.has_failed), bool(broker.lifetime.kept_dir)

    try:
        return trio.run(live)
    except ExceptionGroup as group:
        cause: BaseException = group
        while isinstance(cause, BaseExceptionGroup):
            cause = cause.exceptions[0]
        cause = (store and store.explain(cause)) or cause
        # Refusals are for the starter. An `OSError` is one too: a parent rank that has given up, say.
        if isinstance(cause, LwjError | OSError):
            raise cause from None
        raise


def _hand_over_results(config: Config, lifetime: Lifetime, log: Log) -> None:
    from lwj_broker.admin import nesting

    if lifetime.kept_dir:
        from lwj import kept

        print(f"lwj start: {kept.keep(config.state_dir, lifetime.kept_dir)}", file=sys.stderr, flush=True)
    nesting.tell_parent_of_end(config, {**lifetime.summary, "kept": lifetime.kept_dir}, log)


def _run(given: dict[str, Any], starter: _Starter) -> int:
    leave_the_starter_behind(given)
    from lwj_broker.main import startup

    config, wiring = startup.take_place(given)
    try:
        code, is_kept = _serve(config, wiring, starter)
    except BaseException:
        # After a crash the sockets stay for the next broker, if any. The shell keeps the results.
        if not config.resumable:
            startup.clear_away(config, state_too=not starter.has_been_told)
        raise
    startup.clear_away(config, state_too=not is_kept)
    return code


def _run_worker(given: dict[str, Any]) -> int:
    leave_the_starter_behind(given)
    try:
        from lwj_broker.main import worker

        return worker.serve(given)
    except Exception as bug:
        from lwj.workers import CRASH_EXIT

        sys.excepthook(type(bug), bug, bug.__traceback__)
        return CRASH_EXIT


def main() -> int:
    survive_warnings()
    gc.disable()
    undo_locale_coercion()
    given, _ = options.parse(BROKER_OPTIONS, sys.argv[1:])
    if "worker" in given:
        return _run_worker(given)
    starter = _Starter(given.get("ready_fd"))
    try:
        return _run(given, starter)
    except (LwjError, OSError) as error:
        if not starter.has_been_told and "restarted_in" not in given:
            starter.tell(wire.ERROR, (error.errno, str(error)))
        elif isinstance(error, LwjError):
            print(f"lwj: the broker has ended: {error}", file=sys.stderr, flush=True)
        else:
            raise
        return 1
    except Exception as bug:
        if not starter.has_been_told and "ready_fd" in given:
            starter.tell(wire.ERROR, (errno.EIO, _describe_crash(bug)))
            if "starter" in given:  # Its stderr is the user's, and no log.
                return 1
        raise


def _describe_crash(bug: BaseException) -> str:
    import traceback

    while isinstance(bug, BaseExceptionGroup):
        bug = bug.exceptions[0]
    place = traceback.extract_tb(bug.__traceback__)[-1]
    cause = printable(f"{type(bug).__name__}: {bug}, in {place.filename}:{place.lineno}")
    return f"the broker failed as it started: {cause}; reinstall lwj, and report this if it remains"


if __name__ == "__main__":
    os._exit(main())
