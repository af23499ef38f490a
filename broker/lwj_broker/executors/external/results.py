"""How a job on an engine ended, from what its runner and its engine say. Pure."""

import re

from lwj.engines.engine import Status
from lwj.instance import UNRUN, UNWAITED_FAILURES
from lwj.job import outcome, states
from lwj_broker.job.model import Fields, Result

_NOT_INSTALLED = re.compile(
    r".*(No module named '?lwj|exec:.*not found|exec:.*no such file|execve.*no such file).*", re.IGNORECASE
)
_CAUSE = re.compile(r"lwj(?!.*another node)|srun: error: Unable|mkdir: ")
_WARNING = re.compile(r"(?m)^lwj start: (.*)")
_OUT_OF_MEMORY = re.compile(r"OUT_OF_MEMORY|TERM_MEMLIMIT|OOMKilled")
_MISSING_COMMAND = 127


def failure(reason: str, exit_code: int = outcome.NEVER_RAN, *, is_final: bool = False) -> Result:
    return Result(outcome.FAILED, exit_code, reason=reason, is_final=is_final)


def of_runner(fields: Fields) -> Result:
    """From the last entry of a result log. The command of `lwj start --on` is no job, and has no outcome."""
    entries = fields.get("exit_status", {}).get("entries", {})
    return Result(
        fields.get("outcome") or (outcome.FAILED if fields["exit_code"] else outcome.SUCCEEDED),
        fields["exit_code"],
        fields["state"],
        fields.get("reason"),
        {status: tasks.strip("[]") for tasks, status in entries.items()},
        tuple(fields.get("errors", ())),
        fields.get("cpu-time"),
        fields.get("peak-mem"),
        tasks_finished=fields.get("outcome") == outcome.SUCCEEDED,
    )


def of_stop(told: Result | None, *, has_run: bool) -> Result:
    """Of a job that lwj has stopped. The life cycle puts in the outcome and the reason of the stop."""
    if not has_run:
        return Result(outcome.FAILED, outcome.NEVER_RAN, states.CANCELLED)
    if told and told.tasks_finished:
        return told
    told = told or Result(outcome.FAILED, outcome.INTERRUPTED)
    exit_code = told.exit_code or outcome.INTERRUPTED
    return told._replace(outcome=outcome.FAILED, exit_code=exit_code, state=states.COMPLETE, reason=None)


def of_end(title: str, engine: str, status: Status, told: Result | None, words: str) -> Result:
    """`told` is the runner's result, if it got so far, and `words` what was printed beside the result log."""
    was_killed = status.was_killed or (told and told.outcome == outcome.LOST)
    if (
        told and told.outcome == outcome.CANCELLED
    ):  # Not by us, so the runner has had a signal from the engine.
        told, was_killed = told._replace(reason=outcome.INSTANCE_STOPPED), True
    if told and (told.tasks_finished or not was_killed):
        told = told._replace(errors=tuple(_WARNING.findall(words)) or told.errors)
        has_unfinished_jobs = not told.exit_code and (UNWAITED_FAILURES in words or UNRUN in words)
        return told._replace(outcome=outcome.FAILED, exit_code=1) if has_unfinished_jobs else told
    if not told and (missing := not_installed(title, engine, status, words)):
        return failure(missing, _MISSING_COMMAND)
    if was_killed:
        ending = outcome.OUT_OF_MEMORY if _OUT_OF_MEMORY.search(status.words) else outcome.LOST
        result = told or Result(ending, outcome.NEVER_RAN)
        reason = f"{title} was ended by the engine: {status.words}"
        return result._replace(
            outcome=ending,
            exit_code=result.exit_code or outcome.INTERRUPTED,
            state=states.FAILED,
            reason=reason if status.was_killed else f"{title}: {result.reason}",
        )
    return failure(with_cause(f"{title} ended without a result ({status.words})", words))


def not_installed(title: str, engine: str, status: Status, words: str) -> str | None:
    """The reason for an end, if it is that the nodes have no lwj."""
    if missing := _NOT_INSTALLED.search(f"{status.words}\n{words}"):
        cause = f"lwj is not installed where {title} ran ({missing[0].strip()})"
        return f"{cause}; install it there, or set python under [engines.{engine}]"
    return None


def with_cause(reason: str, words: str) -> str:
    """Add the line of an engine's log that is most likely to tell why."""
    lines = [line.strip() for line in words.splitlines() if line.strip()]
    telling = [line for line in lines if _CAUSE.match(line)][:1] or lines[-1:]
    return ": ".join([reason, *telling])
