"""`--dry-run`: what a submission would do."""

import shlex
from collections.abc import Iterator
from itertools import islice

from lwj.client import Body, Client
from lwj.errors import counted, printable
from lwj.job.submitter import settings_files
from lwj.units import format_duration, format_size
from lwj_cmd.terminal import say

_LINES_AT_ONCE = 1000


def show_plan(
    client: Client,
    request: Body,
    *,
    use_defaults: bool = True,
    jobs: tuple[int, Iterator[str]] | None = None,
) -> int:
    """For an engine, what would be sent to it. Otherwise, each job's resources. Then the commands.

    `jobs` are the size of an array and its commands.
    """
    request = {"cmdline": ["sh", "-c"]} | request
    body = {"fields": request, "use_defaults": use_defaults, **settings_files(client.uri)}
    plan = client.call("engine.plan", body, repeatable=True)
    count, commands = jobs or (1, iter([shlex.join(request["cmdline"])]))
    if not isinstance(plan, str):
        say(f"# {counted(count, 'job')}{', each' * (count > 1)} with {_resources(plan)}")
        _say_all(commands)
        return 0
    say(plan)
    if jobs:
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
