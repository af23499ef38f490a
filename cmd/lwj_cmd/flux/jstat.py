"""`flux jstat`, whose subcommands are in `lwj_cmd.jstat`."""

from lwj_cmd.command import Group


class _Jstat(Group):
    def run(self, prog: str, argv: list[str]) -> int:
        """Wreck takes `-o FILE` before the subcommand as well as after it."""
        if "notify" in argv[1:] and argv[0].startswith(("-o", "--testout")):
            last = len(argv) - 1 - argv[::-1].index("notify")
            argv = ["notify", *argv[:last], *argv[last + 1 :]]
        return super().run(prog, argv)


main = _Jstat("lwj_cmd.jstat")
