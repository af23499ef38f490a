"""The caller's `__main__` in a worker.

A script that guards its work with `if __name__ == "__main__"` is imported there, as by multiprocessing's
`spawn`. Any other, and a notebook, gets an empty module. Functions that travel by value have that module's
globals, so one finds what another has left, such as the initializer's model.
"""

import sys
from dataclasses import dataclass
from types import ModuleType
from typing import Any

NAME_IN_WORKER = "__mp_main__"  # multiprocessing's name, which it makes an alias of `__main__` in the caller.


@dataclass(frozen=True)
class Script:
    """It carries its source, so the file may be edited, or missing on the worker's host."""

    source: str
    attributes: dict[str, Any]
    guarded_names: frozenset[str]  # Importing it does not define these.


def find() -> Script | None:
    """This program's script, if it is safe to import."""
    import ast
    import inspect

    main = sys.modules["__main__"]
    if getattr(main.__spec__, "name", "").rpartition(".")[2] == "__main__":
        return None  # A package's `__main__.py` is not written to be imported.
    try:
        source = inspect.getsource(main)
        statements = ast.parse(source).body
    except (OSError, TypeError, SyntaxError):
        return None
    tests = ("__name__ == '__main__'", "'__main__' == __name__")
    guards = [
        each for each in statements if isinstance(each, ast.If) and ast.unparse(each.test).startswith(tests)
    ]
    if not guards:
        return None
    names = set()
    for node in (node for guard in guards for statement in guard.body for node in ast.walk(statement)):
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
            names.add(node.name)
        elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            names.add(node.id)
    attributes = {"__file__": inspect.getfile(main), "__package__": main.__package__}
    return Script(source, attributes, frozenset(names))


class _MainModule:
    """A call brings the globals that it uses. They replace only those that earlier calls brought."""

    def __init__(self) -> None:
        self.is_importing = False
        self._module = ModuleType("__main__")
        self._brought: dict[str, object] = {}
        self._own: dict[str, object] | None = None  # While a call that brings globals is being unpickled.

    def install(self, script: Script | None) -> None:
        sys.modules["lwj_worker_main"] = sys.modules["__main__"]  # It is still running.
        sys.modules["__main__"] = sys.modules[NAME_IN_WORKER] = self._module
        if script:
            vars(self._module).update(script.attributes, __name__=NAME_IN_WORKER)
            self.is_importing = True
            try:
                code = compile(script.source, script.attributes["__file__"], "exec", dont_inherit=True)
                exec(code, vars(self._module))
            finally:
                self.is_importing = False

    def let_calls_replace_all(self) -> None:
        self._brought = dict(vars(self._module))

    def keep_all(self) -> None:
        self._brought = {}

    def open_for_call(self) -> dict[str, Any]:
        names = vars(self._module)
        brought, missing = self._brought, object()
        self._own = {name: value for name, value in names.items() if brought.get(name, missing) is not value}
        return names

    def restore_own(self) -> None:
        if (own := self._own) is not None:
            names, self._own = vars(self._module), None
            names.update(own)
            self._brought = {name: value for name, value in names.items() if name not in own}


main_module = _MainModule()


def main_globals() -> dict[str, Any]:
    """What the globals of the caller's `__main__` unpickle as."""
    return main_module.open_for_call()
