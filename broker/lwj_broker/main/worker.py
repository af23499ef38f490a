"""The life of a worker's broker, which lasts as long as one link to rank 0.

When the link drops, the broker exits and `lwj join` starts the next. That one dials until it gets through,
and takes over the shell, which has kept the jobs.
"""

import errno
import gc
import os
import shutil
import socket
import sys
import time
from contextlib import suppress
from dataclasses import replace
from typing import Any

import trio

from lwj import workers
from lwj.client import SCHEME
from lwj.errors import LwjError
from lwj.host import restart_lock, sockets
from lwj.host.processes import is_alive
from lwj.messages.launch import Quit, ShellId
from lwj.messages.packing import frames_of
from lwj.resource.inventory import Inventory
from lwj.settings import load_settings
from lwj_broker.core.config import Config
from lwj_broker.launch import shell_process
from lwj_broker.launch.last_shell import LastShell
from lwj_broker.main.assemble import assemble
from lwj_broker.main.lifecycle import Broker
from lwj_broker.overlay.routing import receives
from lwj_broker.overlay.topology import Topology
from lwj_broker.overlay.wiring import Wiring
from lwj_broker.workers import channels
from lwj_broker.workers.joining import Joined, Joining
from lwj_broker.workers.orders import unpack_orders

_LOOK_SECONDS = 0.25
_STDIO_IDLE_SECONDS = 30  # Rank 0 starts such a worker anew, so one without jobs need not wait for it.
_MENDING_SECONDS = 10


class WorkerBroker(Broker):
    inventory: Inventory
    signal_spread = 0

    async def _join(self) -> Inventory:
        await self.links.open(self.nursery, self._neighbour_gone)
        self.shell.inventory = self.inventory
        for action in self.on_discovery:
            action(self.inventory)
        if "end" in self.config.given:
            self.rounds.call_later(
                self.config.given["end"] - time.time(), lambda: self._announce_leave(workers.OUT_OF_TIME)
            )
        self.is_ready = True
        return self.inventory

    @receives(channels.ORDERS)
    def _pass_to_shell(self, packed: bytes) -> None:
        for order in unpack_orders(packed):
            self.launcher.tell_shell(order)

    @receives(channels.DISMISS)
    def _announce_leave(self, cause: str, *, failed: bool = False) -> None:
        if not self.lifetime.stopping:
            self.overlay.send([0], channels.LEAVING, self.config.rank, cause)
            self.launcher.leave(f"{self.inventory.label} has left: {cause}")
        self.lifetime.stop(cause, failed=failed)

    def _say_goodbye(self) -> None:
        if self.shell.gone.is_set() and self.shell.has_left_nothing:
            self.overlay.send([0], channels.LEFT, self.config.rank, self.lifetime.cause)

    def _neighbour_gone(self, rank: int, host: str, cause: str) -> None:
        if self.lifetime.stopping:  # Nobody will take the last output, for which the shell would wait.
            self.rounds.call_later(self.config.settings["jobs.kill-grace"], self.shell.abort)
        else:
            self.is_standing_by = True
            self.shell.stand_by()
            self.lifetime.stop(cause)


def serve(given: dict[str, Any]) -> int:
    """Returns the exit code, which tells `lwj join` whether to start another broker."""
    folder = given["worker"]
    config = Config(given, load_settings(given), state_dir=folder, runtime_dir=folder, started_in=os.getcwd())
    try:
        code = trio.run(_live, config)
    except* (LwjError, OSError) as group:
        error = group.exceptions[0]
        while isinstance(error, ExceptionGroup):
            error = error.exceptions[0]
        _say(str(error))
        code = _after_failure(config, error)
    if code != workers.REJOIN_EXIT:
        _stop_shell(config)
        LastShell(config).clear_up_if_dead()
        shutil.rmtree(folder, ignore_errors=True)
    return code


def _after_failure(config: Config, error: LwjError | OSError) -> int:
    """Only the instance may end its jobs. A full disk or another version may be mended while they run."""
    is_turned_away = isinstance(error, LwjError) and error.errno in (errno.EIDRM, errno.EACCES)
    if restart_lock.is_kept(config.runtime_dir) and not (is_turned_away or _must_end(config)):
        _say("keeping the jobs, and trying again")
        time.sleep(_MENDING_SECONDS)
        return workers.REJOIN_EXIT
    return workers.UNREACHABLE_EXIT if error.errno == errno.EHOSTUNREACH else 1


def _must_end(config: Config) -> bool:
    return time.time() >= config.given.get("end", float("inf")) or not is_alive(config.given["starter"])


async def _live(config: Config) -> int:
    # The commands of its tasks wait at this socket while the link is down.
    listener, joining = sockets.listen(config.uri.removeprefix(SCHEME)), Joining(config)
    joined, was_member = None, joining.has_joined
    async with trio.open_nursery() as nursery:
        nursery.start_soon(_give_up_joining, config, joining, nursery.cancel_scope)
        joined = await joining.join()
        nursery.cancel_scope.cancel()
    if joined is None:
        if joining.is_over_stdio and not joining.holds_jobs:
            os._exit(0)  # The folder stays, so that the next worker here can show which jobs never began.
        return 0
    async with trio.open_nursery() as nursery:
        broker = _assemble(config, joined, nursery)
        broker.server.listen(nursery, listener)
        os.chdir("/")
        gc.freeze()
        gc.enable()
        await broker.run(
            lambda: _say(f"{'rejoined' if was_member else 'joined'} as {joined.inventory.label}")
        )
        nursery.cancel_scope.cancel()
    if broker.shell.has_left_nothing:
        LastShell(config).forget()
    if broker.is_standing_by:
        _say(f"lost the link to the instance: {broker.lifetime.cause}; keeping the jobs, and reconnecting")
        return workers.REJOIN_EXIT
    _say(f"left the instance: {broker.lifetime.cause}")
    return int(broker.lifetime.has_failed)


async def _give_up_joining(config: Config, joining: Joining, scope: trio.CancelScope) -> None:
    given, idle_since = config.given, time.monotonic()
    idle_timeout = _STDIO_IDLE_SECONDS if joining.is_over_stdio else given.get("idle_timeout")
    while not scope.cancel_called:
        if joining.holds_jobs or not (joining.has_joined or joining.is_over_stdio):
            idle_since = time.monotonic()
        if idle_timeout and time.monotonic() - idle_since > idle_timeout:
            _say("left the instance: it was idle, and cut off")
            scope.cancel()
        elif _must_end(config):
            scope.cancel()
        await trio.sleep(_LOOK_SECONDS)
        LastShell(config).clear_up_if_dead()


def _assemble(config: Config, joined: Joined, nursery: trio.Nursery) -> Broker:
    welcome = joined.welcome
    config.settings.overlay(welcome.settings, "the instance")
    config = replace(config, rank=welcome.rank, size=welcome.size, address=joined.address)
    wiring = Wiring(Topology(welcome.rank, welcome.size, config.settings["instance.fanout"]), joined.stream)
    broker = assemble(
        config, wiring, shell_process.find_or_start(config.runtime_dir), None, nursery, WorkerBroker
    )
    assert isinstance(broker, WorkerBroker)
    broker.inventory = joined.inventory
    last_shell = LastShell(config)
    former = ShellId(*welcome.shell) if welcome.shell else last_shell.read()  # If it has a new rank.
    broker.shell.predecessors, broker.shell.on_meeting = (former,) if former else (), last_shell.note
    if "own_environment" in config.given:
        from lwj_broker.workers.own_environment import with_own_environment

        broker.launcher.tell_shell = with_own_environment(broker.shell.tell, config.started_in)
    return broker


def _stop_shell(config: Config) -> None:
    """End the jobs of a worker that leaves while it is cut off. Hanging up ends their grace period."""
    with suppress(OSError), sockets.connect(f"{config.runtime_dir}/{sockets.SHELL_NAME}") as shell:
        shell.sendall(frames_of([Quit()]))
        deadline = time.monotonic() + config.settings["jobs.kill-grace"]
        with suppress(TimeoutError):
            while (left := deadline - time.monotonic()) > 0:
                shell.settimeout(left)
                if not shell.recv(1 << 16):
                    return
        shell.settimeout(None)
        shell.shutdown(socket.SHUT_WR)
        while shell.recv(1 << 16):
            pass


def _say(text: str) -> None:
    with suppress(OSError):
        print(f"lwj join: {text}", file=sys.stderr, flush=True)
