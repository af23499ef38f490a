"""How a job ended: its outcome, its exit code, and its tasks' raw wait statuses."""

from __future__ import annotations

import os

from lwj.idset import IdSet

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping
    from typing import Any

SUCCEEDED = "succeeded"
FAILED = "failed"
CANCELLED = "cancelled"
TIMEOUT = "timeout"
OUT_OF_MEMORY = "out-of-memory"
LOST = "lost"
PREEMPTED = "preempted"
ALL = (SUCCEEDED, FAILED, CANCELLED, TIMEOUT, OUT_OF_MEMORY, LOST, PREEMPTED)

FAILED_TASKS_NAMED = 3  # While their job runs. One more is kept, to know that there are others.

# Exit codes.
NEVER_RAN = 1
INTERRUPTED = 143  # Of a job that lwj interrupted, if its tasks returned 0. SIGTERM would have given it.

# Reasons.
CANCELLED_BY_USER = "cancelled by its user"
INSTANCE_STOPPED = "its instance was stopped"
OUT_OF_TIME = "reached its walltime"  # The walltime follows.
OUT_OF_GPU_MEMORY = "out of GPU memory"  # The figures follow.
OUTPUT_FILE_ERROR = "output: "  # The file's name and the cause follow.


def exit_code(status: int) -> int:
    """As a shell would report a raw wait status."""
    return 128 + os.WTERMSIG(status) if os.WIFSIGNALED(status) else os.WEXITSTATUS(status)


def describe(status: int) -> str:
    if os.WIFSIGNALED(status):
        return f"exited with signal {os.WTERMSIG(status)}"
    return f"exited with exit code {os.WEXITSTATUS(status)}"


def exit_status(tasks_by_status: Mapping[int, str], ntasks: int) -> dict[str, Any]:
    """The record's `exit_status`, from the id set of the tasks that ended with each status."""
    entries = {
        tasks if tasks.isdigit() else f"[{tasks}]": status for status, tasks in tasks_by_status.items()
    }
    return {
        "count": sum(1 if tasks.isdigit() else len(IdSet.parse(tasks)) for tasks in entries),
        "entries": entries,
        "max": max(tasks_by_status),
        "min": min(tasks_by_status),
        "total": ntasks,
    }


def wreck_exit_code(job: Mapping[str, Any]) -> int:
    """Wreck goes by the tasks alone, so a job that lwj interrupted may have 0. So has one that is active."""
    code: int = job.get("exit_code") or 0
    is_lwjs_own = code == INTERRUPTED or (job.get("reason") or "").startswith(OUTPUT_FILE_ERROR)
    return 0 if is_lwjs_own and (job.get("exit_status") or {}).get("max") == 0 else code


def task_groups(exit_status: Mapping[str, Any] | None) -> list[tuple[IdSet, str]]:
    """Each group of tasks that ended alike, in task order, with the words for it."""
    entries = exit_status["entries"] if exit_status else {}
    groups = [(IdSet.parse(tasks), describe(status)) for tasks, status in entries.items()]
    return sorted(groups, key=lambda group: group[0].ranges[0].start)


def error_line(rank: int, message: str) -> str:
    """An entry of a job's `errors`, in wreck's words."""
    return f"rank{rank}: Error: {message}"


def without_wrecks_form(error: str) -> str:
    """`rank0: Error: ...` as a job's `reason` would say it."""
    return (
        error.replace("rank", "rank ", 1).replace(": Error: ", ": ", 1) if error.startswith("rank") else error
    )
