"""`lwj lua`, which is also the `lua` of `lwj compat`."""

from lwj.kinds import Text
from lwj.options import Option
from lwj_cmd.command import COMPATIBILITY, Command, Given


def _lua(given: Given) -> int:
    """Run a Lua 5.1 script that can use the wreck and flux bindings.

    Without a script or -e, or with - for the script, it is read from stdin.
    """
    from lwj_lua.standalone import run

    return run(given.operands)


class LuaCommand(Command):
    """Leaves its words to Lua, which has its own rules for them and shows them all in `arg`."""

    def parse(self, prog: str, argv: list[str]) -> Given:
        wants_help = argv[:1] in (["-h"], ["--help"])
        return Given(prog, self.options, {"help": wants_help}, argv)


main = LuaCommand(
    _lua,
    "[SCRIPT [ARGS...]]",
    (
        Option("execute", "run this Lua code", Text("CODE"), letter="e"),
        Option("library", "require this module first", Text("NAME"), letter="l"),
        Option("version", "show Lua's version", letter="v"),
    ),
    section=COMPATIBILITY,
    examples={
        "lwj lua submit.lua": "Run a script",
        "lwj lua -e 'print(_VERSION)'": "Run one line",
    },
)
