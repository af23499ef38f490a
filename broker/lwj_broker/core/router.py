"""Requests, and the services that handle them.

A handler's signature declares its payload, which is checked on arrival:

    @handles("job.signal")
    def signal(self, request: Request, job_id: int, number: int = 15) -> None: ...

What it returns is the reply, unless it called `request.hold` to answer later. An `LwjError` is the refusal.
"""

import errno
import inspect
import traceback
import types
import typing
from collections.abc import Callable, Collection, Mapping, Sequence
from enum import Enum, auto
from functools import cached_property
from typing import Any, Protocol

from lwj import wire
from lwj.errors import LwjError, quoted
from lwj_broker.core.marks import Method, mark, marked
from lwj_broker.storage.store import Store

_INTEGERS = 1 << 63  # msgpack carries larger ones than the store does.


class Effect(Enum):
    """What a request does to the store, which decides when a full disk refuses it."""

    CHANGES = auto()  # Refused while no commit can be made, for its answer would wait for one.
    ADDS = auto()  # Refused as soon as the disk is full, to leave the reserve for results.


class Peer(Protocol):
    """Whoever sent a request: a client, or another broker."""

    held: "dict[int, Request]"

    def send(self, kind: int, tag: int, payload: object) -> None:
        """Queue a frame, to leave after the commit."""


class Request:
    def __init__(self, peer: Peer, tag: int, topic: str, body: dict[str, Any]) -> None:
        self.peer = peer
        self.tag = tag
        self.topic = topic
        self.body = body
        self.is_open = True
        self.is_held = False
        self._on_close: Callable[[], object] | None = None

    def hold(self, on_close: Callable[[], object] | None = None) -> None:
        """Answer later. `on_close` runs once, when the request is answered or its client has hung up."""
        self.is_held = True
        self._on_close = on_close
        self.peer.held[self.tag] = self

    def send(self, item: object) -> None:
        self._answer(wire.ITEM, item)

    def reply(self, body: object = None) -> None:
        self._answer(wire.REPLY, body)
        self.close()

    def fail(self, error: LwjError) -> None:
        if self.is_open:
            self.peer.send(wire.ERROR, self.tag, (error.errno, str(error)))
            self.close()

    def close(self) -> None:
        """End the request without a word."""
        if self.is_open:
            self.is_open = False
            self.peer.held.pop(self.tag, None)
            # It usually refers back to this request, and the cycle would keep the body until a collection.
            on_close, self._on_close = self._on_close, None
            if on_close:
                on_close()

    def _answer(self, kind: int, payload: object) -> None:
        """An answer that is too big for a frame fails this request, and not whatever brought it about."""
        if self.is_open:
            try:
                self.peer.send(kind, self.tag, payload)
            except LwjError as error:
                self.fail(error)


def handles(topic: str, effect: Effect | None = None) -> Callable[[Method], Method]:
    return mark("request", (topic, effect))


class Router:
    # By the first word of their topics, the services that are made at their first request.
    on_demand: Mapping[str, Callable[[], object]] = {}
    only: Collection[str] | None = None  # In a broker that is read-only, the topics that it serves.
    before_each_request: Sequence[Callable[[], object]] = ()

    def __init__(self, store: Store | None, log_bug: Callable[[str], None]) -> None:
        self._store = store
        self._log_bug = log_bug
        self._handlers: dict[str, _Handler] = {}

    def add(self, *services: object) -> None:
        for (topic, effect), method in marked(services, "request"):
            self._handlers[topic] = _Handler(method, effect)

    def serves(self, topic: str) -> bool:
        return topic in self._handlers or topic.partition(".")[0] in self.on_demand

    def dispatch(self, request: Request) -> None:
        try:
            if self.only is not None and request.topic not in self.only:
                cause = "the instance is stopped, and can only be read"
                raise LwjError(f"{cause}; lwj start --state-dir resumes it", errno.EROFS)
            handler = self._handlers.get(request.topic) or self._make_handler(request.topic)
            if handler is None:
                raise LwjError(f"no service handles {quoted(request.topic)}", errno.ENOSYS)
            handler.check(request)
            if self._store and handler.effect is Effect.CHANGES:
                self._store.require_writable()
            elif self._store and handler.effect is Effect.ADDS:
                self._store.require_room()
            for prepare in self.before_each_request:
                prepare()
            reply = handler.method(request, **request.body)
            if not request.is_held:
                request.reply(reply)
        except LwjError as error:
            request.fail(error)
        except Exception as bug:
            if self._store and (refusal := self._store.explain(bug)):
                request.fail(refusal)
                return
            # One request must not take down every job's broker.
            self._log_bug(f"{request.topic} failed\n{traceback.format_exc()}")
            request.fail(LwjError(f"{request.topic} failed ({type(bug).__name__}); see lwj dmesg", errno.EIO))

    def _make_handler(self, topic: str) -> "_Handler | None":
        if make_service := self.on_demand.get(topic.partition(".")[0]):
            self.add(make_service())
        return self._handlers.get(topic)


Check = Callable[[Any], bool]


class _Handler:
    def __init__(self, method: Callable[..., Any], effect: Effect | None) -> None:
        self.method = method
        self.effect = effect

    @cached_property
    def _parameters(self) -> list[inspect.Parameter]:
        _request, *payload = inspect.signature(self.method, eval_str=True).parameters.values()
        return payload

    @cached_property
    def _checks(self) -> dict[str, tuple[Check, Any]]:
        named = (each for each in self._parameters if each.kind is not each.VAR_KEYWORD)
        return {each.name: (check_for(each.annotation), each.annotation) for each in named}

    @cached_property
    def _required(self) -> list[str]:
        return [
            each.name for each in self._parameters if each.default is each.empty and each.name in self._checks
        ]

    def check(self, request: Request) -> None:
        for name in self._required:
            if name not in request.body:
                raise LwjError(f"{request.topic}: {name} is missing", errno.EPROTO)
        for name, value in request.body.items():
            if name in self._checks:
                conforms, annotation = self._checks[name]
                if not conforms(value):
                    wanted = inspect.formatannotation(annotation)
                    raise LwjError(f"{request.topic}: {name} must be {wanted}", errno.EPROTO)
            elif not isinstance(name, str) or len(self._checks) == len(self._parameters):
                raise LwjError(f"{request.topic}: there is no field {quoted(name)}", errno.EPROTO)


def check_for(annotation: Any) -> Check:
    """Whether a value has this type. Reading an annotation is slow, so that is done once."""
    origin = typing.get_origin(annotation)
    members = [check_for(argument) for argument in typing.get_args(annotation)]
    if origin in (types.UnionType, typing.Union):
        return lambda value: any(conforms(value) for conforms in members)
    if origin is list:
        return lambda value: isinstance(value, list) and all(map(members[0], value))
    if origin is dict:
        keys, values = members
        return lambda value: (
            isinstance(value, dict) and all(map(keys, value)) and all(map(values, value.values()))
        )
    is_any = annotation in (Any, object)
    if is_any or annotation in (int, float):
        return lambda value: (
            -_INTEGERS <= value < _INTEGERS if type(value) is int else is_any or type(value) is annotation
        )
    return lambda value: type(value) is annotation
