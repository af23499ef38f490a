"""Lua expressions of a job's `id`, as `flux wreck purge -k` takes them."""

from collections.abc import Callable

from lwj.errors import LwjError, quoted
from lwj_lua.interpreter import Interpreter


def predicate(expression: str) -> Callable[[int], bool]:
    """Whether `expression` holds for an id. The function raises `LwjError` if Lua cannot tell."""
    lua = Interpreter()

    def holds(job_id: int) -> bool:
        outcome = lua.call("expression", "test", expression, job_id)
        if isinstance(outcome, str):
            raise LwjError(f"{quoted(expression)} is not a Lua expression of `id`: {outcome}")
        return bool(outcome)

    return holds
