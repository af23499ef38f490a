"""The request for a job: that of sbatch, or that of an srun outside any job."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache, partial
from typing import NamedTuple

from lwj.client import Client
from lwj.errors import LwjError, quoted
from lwj.host import signals
from lwj.host.slurm_front import BASH_ENV_FILE, with_front
from lwj.idset import IdSet
from lwj.job import arrays
from lwj.job.fields import LOCAL
from lwj.job.submitter import build_request, filtered_environ
from lwj.kinds import Integer
from lwj_slurm import jobs, nodes, values
from lwj_slurm.finding import Finder
from lwj_slurm.options import Given, unsupported
from lwj_slurm.submitting import dependencies, prelude, shape, variables
from lwj_slurm.submitting.script import Script

TYPE_CHECKING = False
if TYPE_CHECKING:
    from lwj.client import Body

_SOONEST_WARNING = 30  # Slurm looks at the time limits this often.
_MOST_PRIORITY = 1_000_000
_USERS_BASH_ENV = "LWJ_SLURM_BASH_ENV"


class EarlyWarning(NamedTuple):
    """`--signal [B:]SIG[@SECONDS]`."""

    number: int
    seconds: int
    is_for_script: bool

    @classmethod
    def parse(cls, text: str) -> EarlyWarning:
        found = re.fullmatch(r"(?:([RB]{1,2}):)?(\w+)(?:@([0-9]{1,5}))?", text.upper())
        if not found or not (number := signals.number_of(found[2])):
            raise ValueError("[B:]SIGNAL[@SECONDS], such as USR1@90")
        return cls(number, int(found[3] or 60), "B" in (found[1] or ""))

    def seconds_before(self, time_limit: int) -> int:
        """One that is due from the start would find nothing ready to catch it."""
        return (
            self.seconds if self.seconds < time_limit else time_limit - min(_SOONEST_WARNING, time_limit // 2)
        )


class Array(NamedTuple):
    indexes: Sequence[int]
    id_set: str  # The same, as the broker takes them.
    max_running: int

    @classmethod
    def parse(cls, text: str) -> Array:
        spans, percent, limit = text.partition("%")
        try:
            indexes = arrays.indexes(arrays.Indexes().check(spans))
            id_set = str(IdSet(indexes)) if ":" in spans else spans
            return cls(indexes, id_set, Integer().parse(limit) if percent else 0)
        except ValueError:
            raise ValueError(
                "indexes such as 0-99, 1,5,10-19 or 0-100:5, and perhaps a limit: 0-99%4"
            ) from None


def request(client: Client, given: Given, script: Script, arguments: list[str], *, is_batch: bool) -> Body:
    look_at_nodes = cache(partial(nodes.of, client))
    if given.get("nodelist") or given.get("exclude"):
        _check_hosts(given, {node.name for node in look_at_nodes()})
    needs, name = shape.of_job(given, look_at_nodes), given["job-name"]
    array = given.read("array", Array.parse)
    folder = _folder(given)
    waits = dependencies.parse(given.get("dependency", ""), Finder(client), name, is_array=bool(array))
    files = prelude.Files(given, folder, name, is_array=bool(array)) if is_batch else None
    environ = _environ(given, script) | variables.of_job(given, needs, name, array.indexes if array else None)
    worked_out = Given(layout=_listed(needs.tasks), cpus=_listed(needs.cpus))
    if begin := given.read("begin", values.next_moment):
        begin = max(begin, 0)
        worked_out["begin-time"] = str(begin)
    fields = {
        "name": name,
        "cwd": folder,
        "on": LOCAL,
        "script": script.text,
        "environ": environ,
        "task_environ": variables.of_placed_job(needs, is_array=bool(array)),
        "annotations": jobs.as_annotations(Given(given | worked_out)),
        "options": {"no-pmi-server": True, "torch": "off"},
        "max_running": (array and array.max_running) or None,
        "not_before": begin,
        **_resources(given, needs),
        **_scheduling(given, is_batch=is_batch),
        **waits.fields,
        **(files.for_notes() if files else {}),
    }
    command = prelude.command(script.interpreter, arguments, waits.counterparts, files, environ)
    return build_request({name: value for name, value in fields.items() if value is not None}, command)


@contextmanager
def in_slurms_words(failure: str) -> Iterator[None]:
    """The remedy for a job that is too large would name lwj's options."""
    try:
        yield
    except LwjError as error:
        cause = str(error)
        if cause.startswith("the job needs"):
            cause = f"{cause.partition(';')[0]}; sinfo -No '%N %c %m %G' lists the nodes"
        raise LwjError(f"{failure}: {cause}", error.errno) from None


def _listed(counts: list[int]) -> str:
    return ",".join(map(str, counts))


def _folder(given: Given) -> str:
    try:
        return os.path.normpath(os.path.join(os.getcwd(), given.get("chdir", "")))
    except FileNotFoundError:
        raise LwjError("the current folder has been removed; cd to one that exists") from None


def _environ(given: Given, script: Script) -> dict[str, str]:
    # Outside a job, Slurm's variables are the user's wishes. Inside, nearly all describe that job.
    wished = "SLURM_CONF" if "SLURM_JOB_ID" in os.environ else "SLURM_"
    kept = {name: value for name, value in os.environ.items() if name.startswith(wished)}
    front = variables.front_folder()
    environ = with_front(variables.exported(given.get("export", ""), filtered_environ() | kept), front)
    if script.is_login_shell:  # Its profile may set PATH afresh, and bash reads this file after that.
        path = f"{front}/{BASH_ENV_FILE}"
        if not os.path.exists(path):
            _write_bash_env(path, front)
        environ |= {_USERS_BASH_ENV: environ.get("BASH_ENV", ""), "BASH_ENV": path}
    return environ


def _write_bash_env(path: str, front: str) -> None:
    with open(draft := f"{path}.{os.getpid()}", "w") as file:
        file.write(f"PATH={prelude.quote(front)}:$PATH BASH_ENV=${_USERS_BASH_ENV}\n")
        file.write('[ -z "$BASH_ENV" ] || . "$BASH_ENV"\n')
    os.replace(draft, path)


def _resources(given: Given, needs: shape.Shape) -> Body:
    gpus = max(needs.gpus)
    return {
        "nnodes": len(needs.tasks),
        "ntasks": len(needs.tasks),
        "cores_per_task": max(needs.cpus),
        "gpus_per_task": gpus,
        "gpu_model": shape.Wishes(given).gpu_model if gpus else None,
        "mem": needs.megabytes * values.MEGABYTE or None,
        "walltime": given.read("time", values.time_limit),
    }


def _scheduling(given: Given, *, is_batch: bool) -> Body:
    nice = given.read("nice", lambda text: values.integer(text or "100"))
    priority = given.read("priority", lambda text: _MOST_PRIORITY if text == "TOP" else values.integer(text))
    if priority is None and nice is not None:
        priority = -nice
    fields: Body = {
        "priority": priority and max(-_MOST_PRIORITY, min(priority, _MOST_PRIORITY)),
        "hold": "hold" in given or None,
        "requeue": is_batch and "no-requeue" not in given,
        "preemptible": "requeue" in given or None,
        "awaited": is_batch or None,
    }
    warning, time_limit = given.read("signal", EarlyWarning.parse), given.read("time", values.time_limit)
    if warning and warning.is_for_script and time_limit:
        fields["signal"] = f"{warning.number}@{warning.seconds_before(time_limit)}"
    return fields


def _check_hosts(given: Given, hosts: set[str]) -> None:
    """The scheduler cannot be told which nodes to use, so these options may only say what holds anyway."""
    wanted, excluded = (set(given.read(option, values.hosts) or ()) for option in ("nodelist", "exclude"))
    if wanted and (wanted != hosts or len(hosts) > 1):
        raise unsupported(f"--nodelist {quoted(given['nodelist'])} for a job", "leave it out")
    if excluded & hosts:
        raise unsupported(f"--exclude {quoted(given['exclude'])} for a job", "use lwj drain")
