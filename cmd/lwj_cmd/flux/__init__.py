"""The commands of Flux 0.11 that wreck's scripts use, on lwj."""

from __future__ import annotations

from lwj.errors import LwjError, nearest, quoted
from lwj_cmd.command import ASKING_FOR_HELP, Command, Group, report
from lwj_cmd.commands import LWJ

# These of lwj's commands are the same as Flux's.
_SHARED = ("dmesg", "event", "getattr", "kvs", "lsattr", "setattr")
# These were Lua scripts, whose messages have no `flux-` prefix.
_BARE = ("submit", "wreckrun")


class _Flux(Group):
    def run(self, prog: str, argv: list[str]) -> int:
        if not argv or argv[0] in ASKING_FOR_HELP:
            return super().run(prog, argv)
        name, *rest = argv
        member = self.find(name)
        if member is None:
            remedy = nearest(name, self.members(), f"{prog} --help lists what is")
            return report(prog, LwjError(f"{quoted(name)} is not supported by lwj; {remedy}"))
        return member.run(name if name in _BARE else f"{prog}-{name}", rest)

    def find(self, name: str) -> Command | Group | None:
        return LWJ.find(name) if name in _SHARED else super().find(name)

    def members(self) -> dict[str, Command | Group]:
        shared = {name: member for name in _SHARED if (member := self.find(name))}
        return dict(sorted((super().members() | shared).items()))

    def sections(self) -> dict[str, dict[str, Command | Group]]:
        return {"Commands": self.members()}


FLUX = _Flux(__name__)
