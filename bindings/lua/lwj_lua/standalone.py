"""Running a script as Lua 5.1's `lua` command does."""

import os

from lwj_lua import process
from lwj_lua.interpreter import Interpreter


def run(words: list[str]) -> int:
    """Returns the exit code, unless the script exits by itself."""
    process.restore_signals()
    succeeded = Interpreter().call("standalone", "run", words, os.isatty(0))
    process.flush_files()
    return 0 if succeeded else 1
