"""`wreckrun -P`: Lua that edits a reserved job's record before the job runs."""

from collections.abc import Sequence

from lwj.errors import LwjError
from lwj.options import Option
from lwj_lua import process
from lwj_lua.interpreter import Interpreter
from lwj_lua.native.options import BUILT_IN


def run_hook(uri: str, job_id: int, code: str, options: Sequence[Option], argv: Sequence[str]) -> None:
    """Run `code` and commit what it has set. Its `wreck` has parsed `argv`, the command's own.

    Raises `LwjError`; the caller then fails the job.
    """
    known = {option.flag for option in BUILT_IN}
    added = [
        {"name": option.flag, "char": option.letter, "arg": option.kind.metavar, "usage": option.help}
        for option in options
        if option.flag not in known
    ]
    problem = Interpreter().call("prelaunch", "run", uri, job_id, code, added, list(argv))
    process.flush_files()
    if problem:
        raise LwjError(problem)
