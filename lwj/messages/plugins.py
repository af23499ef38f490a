"""What a job shell and the process that runs one job's Lua plugins say to each other.

Each order but `TaskExited` and `JobComplete` is answered, by `HooksDone` or by `PluginError(fatal=True)`,
after which the process exits.
"""

from typing import Any, NamedTuple

from lwj.messages.packing import message

LINK_FD = 3


@message("LoadPlugins")
class LoadPlugins(NamedTuple):
    """Load the files, then run `rexecd_init`, and `rexecd_task_init` for each task."""

    files: tuple[str, ...]
    uri: str
    job: int
    node: int  # Its index within the job.
    tasks_per_node: tuple[int, ...]
    argv: tuple[str, ...]
    options: dict[str, Any]
    cwd: str
    umask: int
    environ: dict[bytes, bytes]
    additions: tuple[dict[str, str | None], ...]  # How each task's environment differs; None unsets.


@message("TaskExited")
class TaskExited(NamedTuple):
    task: int
    status: int


@message("TasksGone")
class TasksGone(NamedTuple):
    """Run `rexecd_complete`."""


@message("JobComplete")
class JobComplete(NamedTuple):
    """Run `rexecd_exit`, and exit."""


@message("PluginSetup")
class PluginSetup(NamedTuple):
    """What the hooks changed for one task, or with no task, for the job."""

    task: int | None
    environ: dict[str, str | None]
    cwd: str | None = None
    cpus: tuple[int, ...] | None = None


@message("PluginError")
class PluginError(NamedTuple):
    text: str
    fatal: bool


@message("HooksDone")
class HooksDone(NamedTuple):
    pass
