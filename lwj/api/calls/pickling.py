"""Calls and replies as messages."""

import io
import marshal
import pickle
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from operator import attrgetter
from types import CodeType, FunctionType, SimpleNamespace
from typing import Any

import cloudpickle

from lwj.api.calls.connection import Buffer, Message
from lwj.api.calls.script import Script, main_globals
from lwj.errors import LwjError

_LEAST_APART = 1 << 16  # Smaller arrays go inside the pickle.
# These hold descriptors, which only multiprocessing's own reducers pass on.
_DESCRIPTOR_MODULES = ("multiprocessing.connection", "multiprocessing.heap", "multiprocessing.sharedctypes")


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def __init__(self) -> None:
        self._file = io.BytesIO()
        self._buffers: list[Buffer] = []
        buffers = self._buffers  # A method as the callback would be a cycle, which keeps gigabytes alive.

        def is_in_band(buffer: pickle.PickleBuffer) -> bool:
            if (view := buffer.raw()).nbytes >= _LEAST_APART:
                buffers.append(view)
            return view.nbytes < _LEAST_APART

        super().__init__(self._file, buffer_callback=is_in_band)

    def message(self, value: object) -> Message:
        """It refers to the value's large arrays, and has no copy of them."""
        self.dump(value)
        return [self._file.getvalue(), *self._buffers]

    def reducer_override(self, obj: Any) -> Any:
        kind = type(obj)
        if kind is CodeType:  # cloudpickle would drop the file's name, which tracebacks need.
            return marshal.loads, (marshal.dumps(obj),)
        if kind.__name__ == "ndarray" and kind.__module__ == "numpy" and not obj.flags.writeable:
            return obj.__reduce__()  # multiprocessing gives a copy that is writable, and programs rely on it.
        return super().reducer_override(obj)


class _MainGlobals:
    def __reduce__(self) -> tuple[Any, ...]:
        return main_globals, ()


class CallPickler(_Pickler):
    def __init__(self, script: Script | None) -> None:
        """What `script` defines goes by name, and the rest of `__main__` by value."""
        super().__init__()
        self._script = script
        self.globals_ref[id(vars(sys.modules["__main__"]))] = _MainGlobals()

    def reducer_override(self, obj: Any) -> Any:
        if isinstance(obj, FunctionType | type):
            if self._script and obj.__module__ == "__main__" and _is_imported(obj, self._script):
                return NotImplemented
        elif reduced := _reduce_shared(obj):
            return reduced
        return super().reducer_override(obj)


class ReplyPickler(_Pickler):
    def reducer_override(self, obj: Any) -> Any:
        # By value, a class that came from the caller would replace its own methods there with copies.
        if isinstance(obj, type) and obj.__module__ == "__main__" and _in_main(obj.__qualname__):
            return _in_main, (obj.__qualname__,)
        return super().reducer_override(obj)


class Chunked:
    """A function over a chunk of `map`'s arguments."""

    def __init__(self, function: Callable[..., object]) -> None:
        self._function = function
        self.__name__ = getattr(function, "__name__", type(function).__name__)

    def __call__(self, chunk: list[tuple[Any, ...]]) -> list[Any]:
        return [self._function(*arguments) for arguments in chunk]


def load(message: Message) -> Any:
    return pickle.loads(message[0], buffers=message[1:])


@contextmanager
def inheritance() -> Iterator[None]:
    """Meanwhile, multiprocessing lets this thread pickle its locks, queues and values, for one process."""
    from multiprocessing import context, resource_sharer

    popen: Any = SimpleNamespace(duplicate_for_child=int, DupFd=resource_sharer.DupFd)
    context.set_spawning_popen(popen)
    try:
        yield
    finally:
        context.set_spawning_popen(None)


def _reduce_shared(obj: Any) -> Any:
    """For what multiprocessing shares between the processes of one host."""
    from multiprocessing.reduction import ForkingPickler

    if (
        type(obj).__module__ == "multiprocessing.synchronize"
        and hasattr(obj, "_semlock")
        and not obj._semlock.name
    ):
        remedy = "make it with multiprocessing.get_context('spawn')"
        raise LwjError(f"a lock, queue or value of the fork start method cannot reach a job; {remedy}")
    reducer = ForkingPickler._extra_reducers.get(type(obj))  # type: ignore[attr-defined]
    return reducer(obj) if reducer and reducer.__module__ in _DESCRIPTOR_MODULES else None


def _is_imported(obj: FunctionType | type, script: Script) -> bool:
    name = obj.__qualname__
    return name.partition(".")[0] not in script.guarded_names and _in_main(name) is obj


def _in_main(qualified_name: str) -> Any:
    try:
        return attrgetter(qualified_name)(sys.modules["__main__"])
    except AttributeError:
        return None
