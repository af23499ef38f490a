"""A whole tree in one process: the brokers' own routing and merging, over in-memory byte streams."""

from collections import deque
from functools import partial

from lwj import wire
from lwj.messages.launch import Ended, NodeAllocation, Started, StartRequest
from lwj.messages.stdio import Output, OutputTaken, Piece
from lwj.output.spool import STDOUT
from lwj_broker.launch.launcher import Launcher
from lwj_broker.overlay.membership import Membership
from lwj_broker.overlay.routing import Overlay
from lwj_broker.overlay.topology import Topology


class SimulatedTree:
    """Its shells only note their orders, in `orders`. `heard` is what reaches the job module."""

    def __init__(self, size, fanout):
        self.overlays = [Overlay(Topology(rank, size, fanout)) for rank in range(size)]
        self.orders = [[] for _ in range(size)]
        self.launchers = [
            Launcher(overlay, self.orders[overlay.rank].append, lambda _, due: self._timers.append(due))
            for overlay in self.overlays
        ]
        self.memberships = [Membership(overlay) for overlay in self.overlays]
        for overlay, *services in zip(self.overlays, self.launchers, self.memberships, strict=True):
            overlay.add(*services)
        self.heard = []
        self.frames_at_root = 0
        self.hops = 0
        self._in_flight = deque()
        self._timers = []
        for overlay in self.overlays[1:]:
            parent = self.overlays[overlay.topology.parent]
            overlay.links[parent.rank] = partial(self._write, overlay.rank, parent.rank, wire.FrameReader())
            parent.links[overlay.rank] = partial(self._write, parent.rank, overlay.rank, wire.FrameReader())
        self.listen(Started, Ended)

    def listen(self, *kinds):
        self.launchers[0]._listeners.update({kind: [self.heard.append] for kind in kinds})

    def _write(self, sender, receiver, reader, message):
        self.frames_at_root += 0 in (sender, receiver)
        self._in_flight.append((receiver, reader, wire.frame(wire.ITEM, 0, message)))

    def deliver(self):
        """Carry frames until none is left. All that are in flight at one time count as one hop.

        Links are quick: a broker's timer fires only when no frame is under way.
        """
        while self._in_flight or self._timers:
            if not self._in_flight:
                timers, self._timers = self._timers, []
                for due in timers:
                    due()
                continue
            self.hops += 1
            for _ in range(len(self._in_flight)):
                receiver, reader, data = self._in_flight.popleft()
                reader.feed(data)
                self.overlays[receiver].receive(reader.next()[2])

    def dispatch(self, job, ranks):
        allocation = tuple(NodeAllocation(rank, task, 1, (0,)) for task, rank in enumerate(ranks))
        self.launchers[0].order(ranks, StartRequest(job, 1, allocation, b"", {}))
        self.deliver()

    def report(self, reports):
        """Have shells report, each given as (rank, report)."""
        for rank, report in reports:
            self.launchers[rank].hear(rank, [report])
        self.deliver()

    def print_everywhere(self, job):
        """A line from a task on every other rank, and the answers. Only these frames are counted."""
        ranks = range(1, len(self.overlays))
        self.dispatch(job, ranks)
        self.frames_at_root = 0
        self.listen(Output)
        lines = (Piece(rank, rank, 1, 1, ((STDOUT, rank, b"a line\n"),)) for rank in ranks)
        self.report((line.rank, Output(job, 1, {}, (line,))) for line in lines)
        for output in self.heard:
            serials = {piece.rank: piece.serial for piece in output.pieces}
            self.launchers[0].order(serials, OutputTaken(job, 1, serials))
        self.deliver()
        if not all(isinstance(self.orders[rank][-1], OutputTaken) for rank in ranks):
            raise AssertionError("not every rank's output was taken")
        return self

    def run_everywhere(self, job):
        """One job with a task on every rank, from its start request to its end."""
        ranks = range(len(self.overlays))
        self.dispatch(job, ranks)
        dispatched = [rank for rank in ranks if self.orders[rank]]
        self.report((rank, Started(job, 1, 0.0, 1.0)) for rank in dispatched)
        self.report((rank, Ended(job, 1, {0: str(rank)}, 2.0, 3.0)) for rank in dispatched)
        if self.heard[-1].statuses != {0: f"0-{ranks[-1]}"}:
            raise AssertionError(f"not every task was accounted for: {self.heard}")
        return self
