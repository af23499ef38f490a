"""Batches of messages: named tuples that travel between brokers and shells."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeVar

from lwj import wire
from lwj.errors import LwjError

Message = tuple[Any, ...]
_Class = TypeVar("_Class", bound=type[Message])
_makers: dict[str, Callable[[Message], Any]] = {}


def message(**nested: Any) -> Callable[[_Class], _Class]:
    """Declare a named tuple as a message. `nested` gives the class of each field that holds several."""

    def declare(cls: Any) -> Any:
        inner = [(cls._fields.index(name), element._make) for name, element in nested.items()]

        def make(values: Message) -> Any:
            members = list(values)
            for index, make_element in inner:
                members[index] = tuple(map(make_element, members[index]))
            return cls._make(members)

        _makers[cls.__name__] = make if inner else cls._make
        return cls

    return declare


def pack_messages(messages: Iterable[Message]) -> bytes:
    return wire.pack([(type(each).__name__, each) for each in messages])


def frames_of(messages: Sequence[Message]) -> bytes:
    """A batch for the wire: one frame, or several if it is too large for one."""
    try:
        return wire.frame(wire.ITEM, 0, pack_messages(messages))
    except LwjError:
        if len(messages) == 1:
            raise
        return b"".join(frames_of([each]) for each in messages)


def unpack_messages(packed: bytes) -> list[Any]:
    """Every array arrives as a tuple."""
    return [_makers[name](values) for name, values in wire.unpack(packed, lists=False)]
