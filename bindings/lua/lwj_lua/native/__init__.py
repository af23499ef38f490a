"""What Lua cannot do itself. `require "flux.native.NAME"` gives the `__all__` of the module NAME here.

The functions take and return plain Python values, which `lwj_lua.interpreter` converts, between numbers
and strings too where a parameter's annotation asks for it. A tuple is several results. An `OSError` or
`LwjError` becomes `nil, message, errno`; any other exception means that the script passed nonsense, and
is raised in Lua, at the script's line.
"""

import os
from collections.abc import Callable
from functools import wraps
from typing import Any, ParamSpec

from lwj.errors import LwjError

_Parameters = ParamSpec("_Parameters")


def exported(source: object, *names: str) -> dict[str, Any]:
    """An object for Lua: a table of some of its methods, which are called with a dot."""
    return {name: getattr(source, name) for name in names}


def plain_errors(function: Callable[_Parameters, Any]) -> Callable[_Parameters, Any]:
    """Fail with `nil, strerror, errno, our own words`: old scripts compare the message with C's."""

    @wraps(function)
    def plain(*arguments: _Parameters.args, **keywords: _Parameters.kwargs) -> Any:
        try:
            return function(*arguments, **keywords)
        except LwjError as error:
            return None, os.strerror(error.errno), error.errno, str(error)

    return plain
