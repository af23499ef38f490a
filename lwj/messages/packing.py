"""Batches of messages: named tuples that travel between brokers and shells.

A message travels as its tag and the values of its members, so classes and members may be renamed.
After an upgrade, a new broker adopts an old shell. So a tag never changes, and a message may only gain
members, at its end and with defaults.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeVar

from lwj import wire
from lwj.errors import LwjError

Message = tuple[Any, ...]
_Class = TypeVar("_Class", bound=type[Message])
_makers: dict[str, Callable[[Message], Any]] = {}
_tags: dict[type[Message], str] = {}


def message(tag: str, /, **nested: Any) -> Callable[[_Class], _Class]:
    """Declare a named tuple as a message. `nested` gives the class of each field that holds several."""

    def declare(cls: Any) -> Any:
        make_flat = _maker(cls)
        inner = [(cls._fields.index(name), _maker(element)) for name, element in nested.items()]

        def make(values: Message) -> Any:
            members = list(values)
            for index, make_element in inner:
                if index < len(members):
                    members[index] = tuple(map(make_element, members[index]))
            return make_flat(members)

        assert tag not in _makers, f"two messages have the tag {tag}"
        _makers[tag] = make if inner else make_flat
        _tags[cls] = tag
        return cls

    return declare


def _maker(cls: Any) -> Callable[[Sequence[Any]], Any]:
    size = len(cls._fields)
    return lambda values: tuple.__new__(cls, values) if len(values) == size else cls(*values[:size])


def pack_messages(messages: Iterable[Message]) -> bytes:
    return wire.pack([(_tags[type(each)], each) for each in messages])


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
    return [_makers[tag](values) for tag, values in wire.unpack(packed, lists=False)]
