"""A Lua 5.1 state that can load the bindings, and the conversion of values between it and Python.

Lua's strings are bytes. They become `str` as file names do, so that any bytes come back unchanged.
"""

import os
from collections.abc import Callable, Mapping
from importlib import import_module
from itertools import chain, repeat
from types import UnionType
from typing import Any

from lupa import allow_lua_module_loading

from lwj import limits
from lwj.errors import LwjError

with allow_lua_module_loading():  # so that scripts can `require` modules written in C
    from lupa.lua51 import LuaRuntime, lua_type

_PACKAGE = os.path.dirname(os.path.abspath(__file__))
# A wheel has the bindings inside this package; a checkout has them beside it.
_LIBRARY = f"{_PACKAGE}/lua" if os.path.isdir(f"{_PACKAGE}/lua") else os.path.dirname(_PACKAGE)
_MAX_NESTING = 100


class Interpreter:
    def __init__(self) -> None:
        self._lua = LuaRuntime(
            encoding=None, register_eval=False, register_builtins=False, unpack_returned_tuples=True
        )
        self._tostring = self._lua.globals()[b"tostring"]
        self._tonumber = self._lua.globals()[b"tonumber"]
        self._require = self._lua.globals()[b"require"]
        boot = self._lua.globals()[b"loadfile"](os.fsencode(f"{_LIBRARY}/flux/host/boot.lua"))
        self._lua_function = boot(
            os.fsencode(f"{_LIBRARY}/"),
            self._open_native,
            os.uname().machine.encode(),
            limits.TEXT_FILE_BYTES,
        )

    def call(self, module: str, name: str, *arguments: object) -> Any:
        """Call a function of the Lua module `flux.host.<module>`, which has one result at most."""
        function = self._require(f"flux.host.{module}".encode())[name.encode()]
        return self._to_python(function(*map(self._to_lua, arguments)))

    def _open_native(self, name: bytes) -> Any:
        module = import_module(f"lwj_lua.native.{name.decode()}")
        return self._to_lua({name: getattr(module, name) for name in module.__all__})

    def _expose(self, function: Callable[..., Any]) -> Any:
        """`function` for Lua. No exception gets out: the first result says whether to raise the second."""
        types = _parameter_types(function)

        def guarded(*arguments: Any) -> tuple[Any, ...]:
            try:
                result = function(*map(self._argument, arguments, chain(types, repeat(set()))))
            except OSError as error:
                where = f"{error.filename}: " if error.filename else ""
                result = None, f"{where}{error.strerror or error}", error.errno
            except LwjError as error:
                result = None, str(error), error.errno
            except Exception as error:
                return False, os.fsencode(f"bad argument to '{function.__name__}' ({error})")
            return True, *map(self._to_lua, result if isinstance(result, tuple) else (result,))

        return self._lua_function(guarded)

    def _argument(self, value: Any, types: set[object]) -> Any:
        """As Lua's C functions do, take a number where only a string will do, and the other way round."""
        takes_text, takes_number = str in types, int in types or float in types
        if type(value) in (int, float) and takes_text and not takes_number:
            value = self._tostring(value)
        elif isinstance(value, bytes) and takes_number and not takes_text:
            value = value if (number := self._tonumber(value)) is None else number
        return self._to_python(value)

    def _to_lua(self, value: object) -> Any:
        if isinstance(value, str):
            return os.fsencode(value)
        if isinstance(value, Mapping):
            return self._lua.table_from({self._to_lua(key): self._to_lua(value[key]) for key in value})
        if isinstance(value, list | tuple):
            return self._lua.table_from([self._to_lua(item) for item in value])
        if isinstance(value, int) and value.bit_length() > 53:
            return float(value)
        return self._expose(value) if callable(value) else value

    def _to_python(self, value: Any, depth: int = 0) -> Any:
        """A table is a list if its keys are 1 to N, else (empty ones too) a dict with text for keys."""
        match lua_type(value):
            case None:
                return os.fsdecode(value) if isinstance(value, bytes) else value
            case "userdata":
                return os.fsdecode(self._tostring(value))
            case "table" if depth < _MAX_NESTING:
                items = {key: self._to_python(item, depth + 1) for key, item in value.items()}
                if items and items.keys() == set(range(1, len(items) + 1)):
                    return [items[index] for index in sorted(items)]
                return {os.fsdecode(self._tostring(key)): item for key, item in items.items()}
            case "table":
                raise ValueError("a table contains itself, or is nested too deeply")
            case kind:
                raise TypeError(f"a {kind} is not a value that can be sent or stored")


def _parameter_types(function: Callable[..., Any]) -> list[set[object]]:
    """The types that each parameter is declared to take."""
    declared = [kind for name, kind in getattr(function, "__annotations__", {}).items() if name != "return"]
    return [set(kind.__args__) if isinstance(kind, UnionType) else {kind} for kind in declared]
