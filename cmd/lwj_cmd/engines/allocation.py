"""`lwj start --on` inside an allocation: one `lwj start` on each node, with a rendezvous in a folder."""

import os
import signal
import subprocess
import tempfile
import threading
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from pathlib import Path

from lwj import places
from lwj.engines import batch, lsf, rendezvous, slurm_steps
from lwj.errors import LwjError, counted
from lwj.host.allocation import (
    ALLOCATION_END_VARIABLE,
    ONE_JOB_VARIABLE,
    RENDEZVOUS_VARIABLE,
    in_slurm_step,
    uncovered_nodes,
)
from lwj.host.signals import WARNING_SIGNALS
from lwj.isolated import python_command
from lwj.resource.share import SHARE_VARIABLE
from lwj.settings import Settings
from lwj_cmd.command import Given
from lwj_cmd.terminal import warn

_LAST_SECONDS = 30  # For the other nodes' launchers to end after the first's.


def fill(engine: str, given: Given, settings: Settings, flags: list[str]) -> int:
    environ = {name: value for name, value in os.environ.items() if name not in (SHARE_VARIABLE, "FLUX_URI")}
    if engine == "slurm":
        spread = slurm_steps.SlurmAllocation().spread(
            given.get("size"), terminal=not given.operands and os.isatty(0)
        )
        environ = slurm_steps.step_environ(environ)
    else:
        spread = lsf.spread(given.get("size"))
    if given["size"] > spread.nodes:
        there = f"the allocation {places.allocation()} has {counted(spread.nodes, 'node')}"
        raise LwjError(f"--size {given['size']} is too many: {there}; leave it out to use them all")
    if uncovered := uncovered_nodes(spread.nodes):
        warn(f"{given.prog}: warning: {uncovered}")
    environ[ALLOCATION_END_VARIABLE] = "" if environ.pop(ONE_JOB_VARIABLE, None) else str(spread.end or "")
    start = python_command("lwj_cmd", "start", *flags, "--", *given.operands)
    shared = batch.shared_folder(settings.table(f"engines.{engine}"), os.environ)
    with ExitStack() as stack:
        if spread.nodes == 1:
            return _launch(spread, start, environ, None)
        # A job of ours starts in its own folder, which is removed even if this process is killed.
        parent = Path.cwd() if Path.cwd().parent == shared.resolve() else shared
        parent.mkdir(0o700, parents=True, exist_ok=True)
        folder = stack.enter_context(tempfile.TemporaryDirectory("", "rendezvous-", parent, True))
        return _launch(spread, start, environ, Path(folder))


def _launch(spread: batch.Spread, start: list[str], environ: Mapping[str, str], folder: Path | None) -> int:
    def launch(launcher: list[str], role: str) -> subprocess.Popen[bytes]:
        invited = (
            {RENDEZVOUS_VARIABLE: rendezvous.invitation(role, spread.nodes, str(folder))} if folder else {}
        )
        is_other = role == rendezvous.OTHER
        return subprocess.Popen(
            [*launcher, *start],
            env={**environ, **invited},
            stdin=subprocess.DEVNULL if is_other else None,
            process_group=0 if is_other else None,  # Ctrl-C is for the command alone.
        )

    def abandon_after(other: subprocess.Popen[bytes]) -> None:
        if other.wait() and folder:
            with suppress(OSError):
                (folder / rendezvous.ABANDONED).touch()

    def warn_every_node(number: int, _frame: object) -> None:
        for launcher in (first, *others):
            launcher.send_signal(number)

    first = launch(spread.launchers[0], rendezvous.FIRST)
    signal.signal(signal.SIGINT, lambda *_: None)
    for number in (signal.SIGHUP, signal.SIGTERM):
        signal.signal(number, lambda number, _: first.send_signal(number))
    others = [launch(launcher, rendezvous.OTHER) for launcher in spread.launchers[1:]]
    # Slurm can signal a batch script alone, and each srun then signals its step.
    if "SLURM_JOB_ID" in os.environ and not in_slurm_step():
        for number in WARNING_SIGNALS:
            signal.signal(number, warn_every_node)
    waits = [threading.Thread(target=abandon_after, args=[other]) for other in others]
    # Only the main thread runs handlers, and it is not woken by a signal that another has taken.
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
    for wait in waits:
        wait.start()
    signal.pthread_sigmask(signal.SIG_SETMASK, mask)
    abandon_after(first)
    for other, wait in zip(others, waits, strict=True):
        wait.join(_LAST_SECONDS)
        other.terminate()
    return first.returncode if first.returncode >= 0 else 128 - first.returncode
