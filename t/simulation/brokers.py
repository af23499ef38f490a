"""The real brokers of an instance, on a real store, with pipes in place of their sockets and threads."""

import math
from contextlib import ExitStack, asynccontextmanager, closing, contextmanager, suppress
from functools import partial
from types import SimpleNamespace
from unittest import mock

import trio

from lwj import wire
from lwj.errors import LwjError
from lwj.messages.launch import ShellId
from lwj.messages.packing import pack_messages
from lwj.settings import Settings
from lwj_broker.core.config import Config
from lwj_broker.core.router import Request
from lwj_broker.job.rows import pack_job
from lwj_broker.job.table import JobTable
from lwj_broker.launch.shell_process import ShellProcess
from lwj_broker.main.assemble import assemble
from lwj_broker.main.worker import WorkerBroker
from lwj_broker.overlay.topology import Topology
from lwj_broker.overlay.wiring import Wiring
from lwj_broker.resource.questions import ANSWERS, QUESTIONS
from lwj_broker.sched.scheduler import Scheduler
from lwj_broker.storage.disk import RESERVE
from lwj_broker.storage.store import Store
from lwj_broker.workers.admission import Admission
from lwj_broker.workers.handshake import Greeting, Welcome
from lwj_broker.workers.invitations import BY_HAND, Invited

_current = None  # The `Brokers` that the stand-ins serve.


class CrashError(Exception):
    """The broker of rank 0 has died."""


@contextmanager
def stand_ins():
    """Take the brokers' processes, threads and disk probes away, for any number of simulations."""
    replacements = {
        "lwj_broker.launch.shell_link.SocketChannel": _ShellChannel,
        "lwj_broker.launch.shell_process.start": lambda folder: _current.shell_process(int(folder)),
        "lwj.engines.registry.engine_for": lambda order: _current.engine,
        "lwj_broker.main.assemble.JobTable": partial(_kept_as, "table", JobTable),
        "lwj_broker.main.assemble.Scheduler": partial(_kept_as, "scheduler", Scheduler),
        "lwj_broker.main.assemble_workers.Admission": partial(_kept_as, "admission", Admission),
        "lwj_broker.workers.port.Port.open": lambda port: None,
        "lwj_broker.workers.port.Port.invitation": lambda port, credential: SimpleNamespace(text=str),
        "lwj_broker.storage.disk.shortage": lambda path, size, thorough: None,
        "lwj_broker.storage.disk.reserve": lambda path: RESERVE,
        "lwj_broker.core.log.Log.bug": lambda log, text: _current.bugs.append(text),
        "lwj_broker.core.log.Log.error": lambda log, text: _current.log_error(text),
        "lwj_broker.job.bulk.SLICE_SECONDS": -1,  # Others get a turn after each job of a bulk request.
        "trio.to_thread.run_sync": lambda function, *arguments, **_: _current.call(function, arguments),
    }
    with ExitStack() as stack:
        for name, replacement in replacements.items():
            stack.enter_context(mock.patch(name, replacement))
        yield


@asynccontextmanager
async def running(world, state_dir, nodes, settings, engine):
    """On leaving, the brokers die where they stand, and what was not committed is undone."""
    global _current
    with closing(Store(state_dir)) as store:
        async with trio.open_nursery() as nursery:
            _current = Brokers(world, store, engine, nodes)
            _current.start(state_dir, settings, nursery)
            yield _current
            nursery.cancel_scope.cancel()


class Brokers:
    def __init__(self, world, store, engine, nodes):
        self.engine = engine
        self.bugs = []
        self._world = world
        self._store = store
        self._nodes = nodes
        self._brokers = []
        self._worker_links = []
        self._rows = set()
        self._threads = world.pipe(_call_each)
        self._replies = world.pipe(_call_each)

    def start(self, state_dir, given_settings, nursery):
        self._nursery, settings = nursery, Settings()
        settings.overlay(given_settings, "the simulation")
        tree = [node for node in self._nodes if not node.is_worker]
        size = len(tree)
        for rank in range(size):
            config = Config(
                settings=settings, rank=rank, size=size, state_dir=state_dir, runtime_dir=str(rank)
            )
            topology = Topology(rank, size, settings["instance.fanout"])
            wiring = Wiring(topology, children=dict.fromkeys(topology.children))
            broker = assemble(
                config, wiring, self.shell_process(rank), None if rank else self._store, nursery
            )
            broker.overlay._handlers[QUESTIONS] = partial(_find_gpus_free, broker)
            self._brokers.append(broker)
        self._root = self._brokers[0]
        self._root.links.serve_worker = lambda link, rank, _silence: link.carry(rank)
        self._root.links.hang_up = self._hang_up
        for child in self._brokers[1:]:
            parent = self._brokers[child.overlay.topology.parent]
            self._link(parent, child)
            self._link(child, parent)
        for broker, node in zip(self._brokers, tree, strict=True):
            broker.membership.join(node.inventory)
            nursery.start_soon(_serve_shell, broker, node.inventory)

    @property
    def are_ready(self):
        return all(broker.is_ready for broker in self._brokers)

    def request(self, topic, body, on_answer):
        """Be a client. `on_answer(succeeded, payload)` is called when the answer has got through."""

        def send(kind, _tag, payload):
            answer = partial(on_answer, kind == wire.REPLY, payload)
            self._root.rounds.after_commit(partial(self._replies.put, answer))

        self._root.server._route(Request(SimpleNamespace(held={}, send=send), 1, topic, body), 0)

    def ask(self, topic, **body):
        """Have a query answered without a round, which could hide that the broker forgot to ask for one."""
        answers = []
        peer = SimpleNamespace(held={}, send=lambda *frame: answers.append(frame))
        self._root.server._route(Request(peer, 1, topic, body), 0)
        ((kind, _, payload),) = answers
        assert kind == wire.REPLY, f"{topic} {body} was refused: {payload} {self.bugs}"
        return payload

    @property
    def deadline(self):
        return self._root.rounds._timers[0][0] if self._root.rounds._timers else math.inf

    @property
    def want_round(self):
        return self._root.rounds._wanted.is_set() or self.deadline <= self._world.now

    def run_round(self, *, crash_before_commit=False):
        if crash_before_commit:
            self._store.commit = _crash
        self._root.rounds._fire_timers()
        self._root.rounds.finish()

    def relay(self):
        """The other ranks commit nothing, so they pass on at once whatever they have heard."""
        for broker in [*self._brokers[1:], *(link.broker for link in self._worker_links if link.is_served)]:
            if broker.rounds._wanted.is_set():
                broker.rounds.finish()

    def dial(self, worker):
        link = _WorkerLink(self._world, self._root, worker, self._nodes.index(worker), self._nursery)
        self._worker_links.append(link)
        self._nursery.start_soon(link.admit, self.admission)
        return link

    def lose_last_rank(self):
        lost = self._brokers.pop()
        parent = self._brokers[lost.overlay.topology.parent]
        lost.shell.abort()
        del parent.overlay.links[lost.config.rank]
        parent._neighbour_gone(lost.config.rank, "its host", "its broker has gone")
        parent.rounds.wake()

    def validate(self):
        """Call this after a round. Returns the ids of the jobs whose rows are new, changed or gone."""
        self.scheduler.validate()
        rows = set(self._store.read("SELECT id, state, own, ended FROM jobs"))
        for job_id, _, own, _ in rows:
            job = self.table.active.get(job_id)
            assert not job or pack_job(job) == own, f"{job} is {own and wire.unpack(own)} in the store"
        assert self.table.open_count == sum(ended is None for *_, ended in rows), "a job is miscounted"
        changed, self._rows = rows ^ self._rows, rows
        return sorted({row[0] for row in changed})

    def validate_idle(self):
        assert not self.table.active, "the broker still has an active job"
        assert not self.scheduler._pool.allocation_of, "resources are still allocated"

    # What the stand-ins call.

    def shell_process(self, rank):
        return ShellProcess(self._nodes[rank].connect(), None)

    def log_error(self, text):
        self._world.note("broker", "logs", text)
        if "Traceback" in text:
            self.bugs.append(text)

    async def call(self, function, arguments):
        """The call is made at some later step, as in a thread."""
        returned, outcome = trio.Event(), {}

        def call():
            try:
                outcome["value"] = function(*arguments)
            except Exception as error:
                if isinstance(error, AssertionError):
                    raise
                outcome["error"] = error
            returned.set()

        self._threads.put(call)
        await returned.wait()
        if "error" in outcome:
            raise outcome["error"]
        return outcome["value"]

    def _hang_up(self, rank):
        for link in self._worker_links:
            if link.rank == rank:
                link.close()

    def _link(self, sender, receiver):
        def receive(messages):
            if sender in self._brokers and receiver in self._brokers:
                for packed in messages:
                    receiver.overlay.receive(wire.unpack(packed))
                receiver.rounds.wake()

        def send(message):
            sender.rounds.after_commit(partial(pipe.put, wire.pack(message)))

        pipe = self._world.pipe(receive)
        sender.overlay.links[receiver.config.rank] = send


class _WorkerLink:
    """One connection of a worker, and the broker that lasts as long. None in a pipe is a hang-up."""

    def __init__(self, world, root, worker, node_number, nursery):
        self.rank = None  # While rank 0 carries it.
        self.broker = None
        self.is_leaving = self.is_served = False
        self._root = root
        self._worker = worker
        self._node_number = node_number
        self._nursery = nursery
        self._up, self._down = world.pipe(self._reach_root), world.pipe(self._reach_worker)
        self._closed = trio.Event()
        self._scope = trio.CancelScope()
        self._greeting = Greeting(
            "",
            worker.secret,
            worker.has_joined and bool(worker.shell),
            pack_messages([worker.inventory]),
            str(worker.boots),
            worker.idle_timeout,
            "127.0.0.1",
        )

    @property
    def is_in_use(self):
        return bool(self._up.items or self._down.items)

    def cut(self):
        self._up.receive = self._down.receive = None

    # Rank 0's end.

    async def admit(self, admission):
        try:
            with suppress(LwjError):
                await admission.serve(self, self._greeting, Invited(BY_HAND, None), has_dialled=False)
        finally:
            self._down.put(None)

    async def send_all(self, frame):
        reader = wire.FrameReader()
        reader.feed(frame)
        kind, _, members = reader.next()
        self._down.put(Welcome(**members) if kind == wire.HELLO else LwjError(members[1]))

    async def carry(self, rank):
        self.rank, root = rank, self._root
        root.overlay.links[rank] = lambda message: root.rounds.after_commit(
            partial(self._down.put, wire.pack(message))
        )
        try:
            await self._closed.wait()
        finally:
            self.close()
        return "the connection was closed"

    def close(self):
        self._root.overlay.links.pop(self.rank, None)
        self.rank = None
        self._closed.set()

    def _reach_root(self, messages):
        for packed in messages:
            if packed is None:
                self.close()
            elif self.rank:
                self._root.overlay.receive(wire.unpack(packed))
                self._root.rounds.wake()

    # The worker's end.

    def leave(self, cause):
        self.broker._announce_leave(cause)

    def end_broker(self):
        if self.broker:
            self.broker.shell.abort()
        self._scope.cancel()
        self._up.put(None)
        self._down.receive, self.is_served = None, False

    def _reach_worker(self, messages):
        for message in messages:
            if not self._down.receive:
                return
            if message is None:
                self._worker.link_ended()
            elif isinstance(message, LwjError):
                self._worker.turned_away()
            elif isinstance(message, Welcome):
                self._start_broker(message)
            else:
                self.broker.overlay.receive(wire.unpack(message))
                self.broker.rounds.wake()

    def _start_broker(self, welcome):
        rank, size, folder = welcome.rank, welcome.size, str(self._node_number)
        self._worker.welcomed(rank, welcome.name)
        config = Config({"worker": folder}, rank=rank, size=size, runtime_dir=folder)
        shell = ShellProcess(self._worker.connect(), None)
        broker = assemble(config, Wiring(Topology(rank, size, 2)), shell, None, self._nursery, WorkerBroker)
        broker.inventory = broker.shell.inventory = self._worker.inventory
        broker.shell.predecessors = (ShellId(*welcome.shell),) if welcome.shell else ()
        broker.overlay._handlers[QUESTIONS] = partial(_find_gpus_free, broker)
        broker.overlay.links[0] = lambda message: broker.rounds.after_commit(
            partial(self._up.put, wire.pack(message))
        )
        broker.lifetime.on_stop = [lambda: setattr(self, "is_leaving", True)]
        self.broker, self.is_served = broker, True
        self._nursery.start_soon(self._live)

    async def _live(self):
        with self._scope:
            async with trio.open_nursery() as nursery:
                nursery.start_soon(self.broker._serve_shell)
                await self.broker.lifetime.stop_begun.wait()
                await self.broker._leave()
                if self.is_served:
                    self._worker.link_ended()


class _ShellChannel:
    def __init__(self, rounds, connection):
        self._rounds = rounds
        self._connection = connection
        self.closed = trio.Event()
        self.abort = self.closed.set

    def post(self, frames):
        self._rounds.after_commit(partial(self._connection.orders.put, frames))

    async def run(self, on_frame):
        def receive(reports):
            if said := [report for report in reports if report is not None and not self.closed.is_set()]:
                on_frame(wire.ITEM, 0, pack_messages(said))
            if reports[-1] is None:
                self.closed.set()

        self._connection.reports.receive = receive
        await self.closed.wait()


def _kept_as(name, make, *arguments):
    setattr(_current, name, make(*arguments))
    return getattr(_current, name)


async def _serve_shell(broker, inventory):
    broker.shell.inventory = inventory
    await broker._joining_is_over.wait()
    await broker._serve_shell()


def _find_gpus_free(broker, *_question):
    answer = partial(broker.overlay.send, [0], ANSWERS, broker.config.rank, [], "locks", 1, [])
    broker.rounds.after_commit(answer)


def _call_each(functions):
    for function in functions:
        function()


def _crash():
    raise CrashError
