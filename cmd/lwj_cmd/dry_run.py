"""`--dry-run`: what a submission would do."""

import shlex
from collections.abc import Iterator, Sequence
from itertools import islice

from lwj.client import Body, Client
from lwj.errors import counted, printable
from lwj.idset import IdSet
from lwj.job import templates
from lwj.job.submitter import settings_files
from lwj.units import format_duration, format_size
from lwj_cmd.terminal import say

_LINES_AT_ONCE = 1000


def show_plan(
    client: Client,
    request: Body,
    *,
    use_defaults: bool = True,
    array: str | None = None,
    lines: Sequence[str] = (),
) -> int:
    """For an engine, what would be sent to it. Otherwise, each job's resources. Then the commands."""
    request = {"cmdline": ["sh", "-c", *lines[:1]]} | request
    body = {"fields": request, "use_defaults": use_defaults, **settings_files(client.uri)}
    plan = client.call("engine.plan", body, repeatable=True)
    indexes = IdSet([range(len(lines))]) if lines else IdSet.parse(array or "")
    count = len(indexes) or 1
    commands = _commands(request["cmdline"], indexes, lines)
    if not isinstance(plan, str):
        say(f"# {counted(count, 'job')}{', each' * (count > 1)} with {_resources(plan)}")
        _say_all(commands)
        return 0
    say(plan)
    if indexes.ranges:
        # As comments, so that a manifest stays one.
        say(f"# {counted(count, 'job')} like that, to run:")
        _say_all(f"# {command}" for command in commands)
    return 0


def _say_all(lines: Iterator[str]) -> None:
    while some := list(islice(lines, _LINES_AT_ONCE)):
        say("\n".join(map(printable, some)))


def _resources(job: Body) -> str:
    parts = [counted(job["ntasks"], "task"), counted(job["ncores"], "core"), counted(job["ngpus"], "GPU")]
    if job["mem"]:
        parts.append(f"{format_size(job['mem'])} of memory")
    if job["walltime"]:
        parts.append(f"a walltime of {format_duration(job['walltime'])}")
    return ", ".join(parts)


def _commands(cmdline: list[str], indexes: IdSet, lines: Sequence[str]) -> Iterator[str]:
    if not indexes.ranges:
        yield shlex.join(cmdline)
    for index in indexes:
        values = {"index": index}
        if lines:
            yield templates.fill(lines[index], values)
        else:
            yield shlex.join(templates.fill(word, values) for word in cmdline)
