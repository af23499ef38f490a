"""Requests for services on other ranks. Pure. A service cannot tell such a request from a local one."""

import errno
import itertools
from typing import Any

from lwj import wire
from lwj.client import refusal
from lwj.errors import LwjError
from lwj_broker.core.router import Request, Router
from lwj_broker.overlay.membership import Membership
from lwj_broker.overlay.routing import Overlay, receives


class _RankPeer:
    """Stands for all the clients of another rank."""

    def __init__(self, overlay: Overlay, rank: int) -> None:
        self.held: dict[int, Request] = {}
        self._overlay = overlay
        self._rank = rank

    def send(self, kind: int, tag: int, payload: object) -> None:
        self._overlay.send([self._rank], "answer", tag, kind, payload)


class RequestRelay:
    def __init__(self, overlay: Overlay, membership: Membership, router: Router) -> None:
        self._overlay = overlay
        self._lost = membership.lost
        self._router = router
        self._tags = itertools.count(1)
        self._forwarded: dict[int, tuple[int, Request]] = {}
        self._peers: dict[int, _RankPeer] = {}

    def route(self, request: Request, rank: int | None) -> None:
        """Without a rank, a request is served here if it can be, and otherwise by rank 0."""
        here, topology = self._overlay.rank, self._overlay.topology
        if rank is None:
            rank = here if self._router.serves(request.topic) else 0
        if rank == here:
            self._router.dispatch(request)
        elif here and topology.is_worker(max(here, rank)):  # Only rank 0 knows which workers there are.
            self._forward(request, rank, through=0)
        elif not (0 <= rank < topology.size or rank in self._overlay.links):
            last = max(topology.size - 1, *self._overlay.links, 0)
            request.fail(LwjError(f"there is no rank {rank}; the last is {last}", errno.EHOSTUNREACH))
        elif rank in self._lost:
            request.fail(LwjError(self._lost[rank], errno.EHOSTUNREACH))
        else:
            self._forward(request, rank, through=rank)

    def _forward(self, request: Request, rank: int, through: int) -> None:
        tag = next(self._tags)
        self._forwarded[tag] = through, request
        request.hold(lambda: self._withdraw(through, tag))
        try:
            self._overlay.send(
                [through], "request", self._overlay.rank, tag, request.topic, request.body, rank
            )
        except LwjError as error:
            request.fail(error)

    def _withdraw(self, rank: int, tag: int) -> None:
        if self._forwarded.pop(tag, None):
            self._overlay.send([rank], "hang-up", self._overlay.rank, tag)

    @receives("answer")
    def _answer(self, tag: int, kind: int, payload: Any) -> None:
        if tag not in self._forwarded:
            return
        if kind == wire.ITEM:
            self._forwarded[tag][1].send(payload)
        elif kind == wire.REPLY:
            self._forwarded.pop(tag)[1].reply(payload)
        else:
            self._forwarded.pop(tag)[1].fail(refusal(payload))

    @receives("request")
    def _serve(self, origin: int, tag: int, topic: str, body: dict[str, Any], rank: int) -> None:
        if origin not in self._peers:
            self._peers[origin] = _RankPeer(self._overlay, origin)
        self.route(Request(self._peers[origin], tag, topic, body), rank)

    @receives("hang-up")
    def _hang_up(self, origin: int, tag: int) -> None:
        if origin in self._peers and (request := self._peers[origin].held.get(tag)):
            request.close()

    def forget_rank(self, lost: int, reason: str) -> None:
        for rank, request in list(self._forwarded.values()):
            if rank == lost:
                request.fail(LwjError(reason, errno.EHOSTUNREACH))
        if peer := self._peers.pop(lost, None):
            for request in list(peer.held.values()):
                request.close()
