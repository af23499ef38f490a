"""Submitting one job or a sweep. The command line, Python and the REST API all go this way:

    rest, sweep = split(options)             # `sweep` has the checked values of `OPTIONS`
    request = submitter.build_request(rest, cmdline)
    reply = submit(client, request, sweep)

`array`, `grid`, `points` and `lines` each make an array, so only one may be given. `lines` are the commands
of `--each`. A point is `{"params": {...}, "cmdline": [...]}`; without a `cmdline` it runs the request's.
"""

from __future__ import annotations

from itertools import islice

from lwj.client import DisconnectedError, locate, look_up
from lwj.errors import LwjError, quoted
from lwj.idset import IdSet
from lwj.job import params, submitter, templates, typos
from lwj.job.fields import SUBMIT_OPTIONS, SWEEPS
from lwj.kinds import Ids, Integer, Kind
from lwj.options import Option
from lwj.sweeps import provenance

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator, Mapping
    from typing import Any

    from lwj.client import Body, Client


class _Array(Kind):
    """Indexes, and after `%` how many of them may run at once. As for Slurm, 0 there is no limit."""

    wants = "indexes such as 0-99, 1,5,10-19 or 0-100:5, and perhaps a limit such as %4"
    metavar = "INDEXES"
    json_types = ("string", "array")

    def check(self, value: object) -> str:
        from lwj.job.arrays import Indexes

        if isinstance(value, range) and value.step > 0 and value:
            value = f"{value[0]}-{value[-1]}" + f":{value.step}" * (value.step > 1)
        elif isinstance(value, list | tuple):
            value = Ids().check(value)
        elif not isinstance(value, str):
            raise ValueError
        indexes, percent, limit = value.partition("%")
        return Indexes().check(indexes) + (f"%{Integer().parse(limit)}" if percent else "")


ARRAY = Option(
    "array",
    "a job for each index, which it finds in {{index}} and LWJ_ARRAY_INDEX; "
    "0-100:5%4 is every fifth, four at a time",
    _Array(),
    mistakes=("a",),
    section=SWEEPS,
)
POINTS = Option("points", "a job for each of these, with its params and its own cmdline", params.Points())
SNAPSHOT = Option("snapshot", "run in a frozen copy of the code, so that you can edit on", section=SWEEPS)
ONCE = Option("once", "if a submission of this name exists, give its ids and submit nothing", section=SWEEPS)
# All but `points` are flags of `lwj submit` too.
OPTIONS = {option.name: option for option in (ARRAY, *SUBMIT_OPTIONS, POINTS, SNAPSHOT, ONCE)}
_FIELDS = [field.name for field in SUBMIT_OPTIONS]
_MAKING_ARRAYS = {"lines": "--each", "array": "--array", "grid": "--grid", "points": "points"}


def split(options: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """The options that are a job's own, as they are; and those of `OPTIONS`, checked. `None` is not given."""
    if isinstance(options.get("notify"), str):
        options = {**options, "notify": [options["notify"]]}
    rest = {name: value for name, value in options.items() if name not in OPTIONS}
    given = (name for name in options if name in OPTIONS and options[name] is not None)
    return rest, {name: OPTIONS[name].check(options[name]) for name in given}


def submit(client: Client, request: Mapping[str, Any], sweep: Mapping[str, Any]) -> Body:
    """Refuse what is surely a slip, and record the jobs.

    The reply has the ids `first` and `last`, and `warnings` for the user. Under `once`, `existed` tells
    whether those jobs were there before. With `snapshot`, that has the working folder.
    """
    return resolve(request, sweep, client.uri).submit(client)


def is_array(sweep: Mapping[str, Any]) -> bool:
    return not sweep.keys().isdisjoint(_MAKING_ARRAYS)


def resolve(request: Mapping[str, Any], sweep: Mapping[str, Any], uri: str | None = None) -> Plan:
    """The first half of `submit`, which changes nothing."""
    makers = [flag for name, flag in _MAKING_ARRAYS.items() if name in sweep]
    if len(makers) > 1:
        remedy = "give its indexes as --grid NAME=A..B" if makers == ["--array", "--grid"] else ""
        raise LwjError(f"{makers[0]} makes an array of its own; {remedy or f'leave out {makers[1]}'}")
    request = {**request, **{name: sweep[name] for name in _FIELDS if name in sweep}}
    how = {name: value for name, value in sweep.items() if name not in _FIELDS}
    if "array" in how:
        how["array"] = _indexes(how["array"], request)
    names = list(request.get("grid") or _common_names(how.get("points", [])))
    if makers and (variables := _templated_variables(request, ["index", *names])):
        request["templated_variables"] = variables
    typos.check(request, is_array=bool(makers), lines=how.get("lines", ()), parameters=names, uri=uri)
    _check_points(how.get("points", []), request.get("cmdline", []))
    check_notify(request, uri)
    return Plan(request, how)


def check_notify(request: Mapping[str, Any], uri: str | None = None) -> None:
    if urls := request.get("notify"):
        _on_host(locate(uri)[0], "check_urls", urls=urls)


class Plan:
    """A checked request, and the further arguments of `submitter.submit`."""

    def __init__(self, request: Body, how: Body) -> None:
        self.request = request
        self.how = how

    @property
    def size(self) -> int:
        """Of its array; 0 for a job that is in none."""
        if grid := self.request.get("grid"):
            return params.size(grid)
        return len(self.how.get("lines") or self.how.get("points") or IdSet.parse(self.how.get("array", "")))

    def commands(self) -> Iterator[list[str]]:
        """What each job will run."""
        return map(templates.command_line, self._jobs())

    def shell_lines(self) -> Iterator[str]:
        """The same as one would type it, after the variables that differ from job to job."""
        import shlex

        for job in self._jobs():
            words, values = templates.command_line(job), templates.values_of(job)
            variables = "".join(
                f"{name}={shlex.quote(templates.fill(self.request['environ'][name], values))} "
                for name in self.request.get("templated_variables", ())
            )
            yield variables + (words[-1] if "lines" in self.how else shlex.join(words))

    def submit(self, client: Client) -> Body:
        request, how = self.request, dict(self.how)
        commands = list(islice(self.commands(), provenance.MOST_COMMANDS))
        if not how.pop(SNAPSHOT.name, False):
            return submitter.submit(client, request | code_of(request, commands, client.host), **how)
        request, how = _on_host(client.host, "freeze", request=request, how=how, commands=commands)
        try:
            reply = submitter.submit(client, request, **how)
        except LwjError as error:
            if not isinstance(error, DisconnectedError):  # Then its jobs may have been recorded.
                _on_host(client.host, "discard", folder=request["snapshot"])
            raise
        if reply.get("existed"):
            _on_host(client.host, "discard", folder=request["snapshot"])
            return reply
        return reply | {"snapshot": request["snapshot"]}

    def _jobs(self) -> Iterator[Body]:
        """The fields, by key, from which each job's command follows."""
        common = {"cmdline": self.request.get("cmdline", [])}
        if not self.size:
            yield common
        indexes = IdSet.parse(self.how["array"]) if "array" in self.how else range(self.size)
        for place, index in enumerate(indexes):
            yield common | {"array-index": index} | self._own_fields(place)

    def _own_fields(self, place: int) -> Body:
        if grid := self.request.get("grid"):
            return {"params": params.at(grid, place)}
        if "lines" in self.how:
            return params.fields_of_line(self.how["lines"][place])
        return dict(self.how["points"][place]) if "points" in self.how else {}


def code_of(request: Mapping[str, Any], commands: list[list[str]], host: str | None) -> Body:
    """The fields that tell which code a request runs."""
    body = {"cwd": request.get("cwd", "/"), "commands": commands, "environ": request.get("environ", {})}
    return dict(look_up(host, "sweep", step="describe", **body) if host else provenance.describe(**body))


def take_step(step: str, **body: Any) -> Any:
    """What needs the files and packages of the instance's host. The relay does it for a remote client."""
    if step == "describe":
        return provenance.describe(**body)
    if step == "check_urls":
        return _check_urls(**body)
    from lwj.sweeps.snapshots import freeze

    return freeze.freeze(**body) if step == "freeze" else freeze.discard(**body)


def _on_host(host: str | None, step: str, **body: Any) -> Any:
    if not host:
        return take_step(step, **body)
    from lwj.client import remote

    return remote.call(host, "sweep", {"step": step, **body})


def _check_urls(urls: list[str]) -> None:
    from lwj import extras

    with extras.needed("notify"):
        import apprise
    for number, url in enumerate(urls, 1):
        if not apprise.Apprise().add(url):
            which = f"URL {number} of --notify" if len(urls) > 1 else "the URL of --notify"
            raise LwjError(f"Apprise cannot use {which}; give one such as ntfy://TOPIC or jsons://HOST/PATH")


def _indexes(text: str, request: Body) -> str:
    """As an id set. A limit after them is one more way to give `max_running`."""
    from lwj.job import arrays

    indexes, _, limit = text.partition("%")
    if int(limit or 0) and request.setdefault("max_running", int(limit)) != int(limit):
        raise LwjError(f"%{limit} and --max-running both limit the array; leave one out")
    return str(IdSet(arrays.indexes(indexes))) if ":" in indexes else indexes


def _common_names(points: list[Body]) -> set[str]:
    return set.intersection(*(set(point.get("params", ())) for point in points)) if points else set()


def _check_points(points: list[Body], cmdline: list[str]) -> None:
    """A point must not lack a parameter that the others have, and that its command uses."""
    uneven = {name for point in points for name in point.get("params", ())} - _common_names(points)
    for place, point in enumerate(points if uneven else ()):
        for name in templates.names_in(" ".join(point.get("cmdline", cmdline))):
            if name in uneven and name not in point.get("params", ()):
                raise LwjError(f"point {place} lacks {quoted(name)}, which its command uses; give it a value")


def _templated_variables(request: Mapping[str, Any], names: list[str]) -> list[str]:
    """Of those that were set for the job. What it inherits stays as it is."""
    given = request.get("given_variables", ())
    return [each for each in given if set(templates.names_in(request["environ"][each])) & set(names)]
