"""The job options under `wreck.lua`. Their table, parser and checks are those of `wreckrun`."""

import errno
from typing import Any

from lwj import options as parser
from lwj.errors import LwjError, quoted
from lwj.job import views
from lwj.job.fields import JOB_OPTIONS, REQUEST_FIELDS
from lwj.job.submitter import SKIP_ENV, build_request, filtered_environ
from lwj.job.totals import totals
from lwj.kinds import Text
from lwj.options import SWITCH, Option
from lwj_lua.native import exported

__all__ = ["filtered_environ", "new"]

Table = dict[str, Any]

BUILT_IN = (
    *JOB_OPTIONS,
    SKIP_ENV,
    Option("verbose", "say what happens, on stderr", letter="v"),
    Option("help", "show this help", letter="h"),
)
_PER_TASK = {"ncores": "cores_per_task", "ngpus": "gpus_per_task"}


def new() -> Table:
    return exported(OptionLayer(), "attributes", "add", "describe", "parse", "derive", "request", "jobreq")


def _key_of(option: Option) -> str:
    """An option's key in `w.opts`."""
    return option.letter or option.flag


class OptionLayer:
    """One script's options. What the script has changed since parsing wins over what was typed."""

    attributes = ("ntasks", "nnodes", "walltime", "job_options", *_PER_TASK)

    def __init__(self) -> None:
        self._built_in = list(BUILT_IN)
        self._added: list[Option] = []
        self._given: Table = {}
        self._opts: Table = {}
        self._attributes: Table = {}

    def add(self, declarations: list[Table]) -> bool:
        """Add all of these options or none. Those of wreck, which all have letters, cannot be replaced."""
        added = list(self._added)
        for option in map(_declared, declarations):
            for other in (*(each for each in BUILT_IN if each.letter), *added):
                if taken := [word for word in option.spellings() if word in other.spellings()]:
                    raise LwjError(
                        f"{taken[0]} is taken, by {other.synopsis()}; choose another", errno.EEXIST
                    )
            added.append(option)
        self._added = added
        self._built_in = [each for each in BUILT_IN if all(each.flag != own.flag for own in added)]
        return True

    def describe(self) -> str:
        return parser.describe((*self._built_in, *self._added))

    def parse(self, words: list[str | float]) -> tuple[Table, list[str]]:
        """`w.opts` and the command."""
        options, argv = (*self._built_in, *self._added), list(map(str, words))
        uses, cmdline = parser.scan(options, argv)
        given, _ = parser.parse(options, argv)
        self._given = {each.name: given[each.name] for each in self._built_in if each.name in given}
        self._opts = {_key_of(option): True if text is None else text for option, _, text in uses}
        self._attributes = {}
        return self._opts, cmdline

    def derive(self, opts: Table) -> Table:
        """The attributes of `w` whose values these options change; false stands for nil."""
        given = self._apply(opts)
        sums = totals(views.job_of({name: given[name] for name in given.keys() & REQUEST_FIELDS.keys()}))
        before = self._attributes
        self._attributes = {
            **{name: sums[name] for name in ("ntasks", *_PER_TASK)},
            "nnodes": given.get("nnodes", False),
            "walltime": given.get("walltime", False),
            "job_options": given.get("options", {}),
        }
        return {name: value for name, value in self._attributes.items() if before.get(name) != value}

    def request(self, opts: Table, attributes: Table, cmdline: list[str | float]) -> Table:
        """What to submit."""
        given = self._apply(opts)
        for name, derived in self._attributes.items():
            if (value := attributes.get(name, False)) == derived:
                continue
            if name in _PER_TASK:
                name, value = _PER_TASK[name], (value or 0) / (attributes.get("ntasks") or 1)
            given["options" if name == "job_options" else name] = value
        # A script says "none" with nil, and for nodes also with 0, as the record does.
        given = {
            name: value
            for name, value in given.items()
            if value is not False and (name, value) != ("nnodes", 0)
        }
        return views.check_request(build_request(given, list(map(str, cmdline))))

    def jobreq(self, opts: Table, attributes: Table, cmdline: list[str | float]) -> Table:
        job = views.job_of(self.request(opts, attributes, cmdline))
        return views.lua_table(job | totals(job))

    def _apply(self, opts: Table) -> Table:
        """The built-in options' values by name, now that `w.opts` is `opts`."""
        given = dict(self._given)
        for option in self._built_in:
            value = opts.get(_key_of(option))
            if value is None or value is False:
                given.pop(option.name, None)
            elif value != self._opts.get(_key_of(option)):
                given[option.name] = option.parse(str(value)) if option.kind.metavar else True
        return given


def _declared(declaration: Table) -> Option:
    name, letter, metavar = (declaration.get(key) or "" for key in ("name", "char", "arg"))
    if not isinstance(name, str) or not name or name.startswith("-") or "=" in name:
        raise LwjError(f"an option needs a name without dashes in front, not {quoted(name)}")
    if not isinstance(letter, str) or len(letter) > 1 or letter == "-":
        raise LwjError(f"the char of --{name} must be one letter, not {quoted(letter)}")
    kind = Text(metavar if isinstance(metavar, str) else "VALUE", empty=True) if metavar else SWITCH
    option = Option(f"script's {name}", str(declaration.get("usage") or name), kind, letter=letter)
    option.flag = name  # as the script spelt it, underscores too
    return option
