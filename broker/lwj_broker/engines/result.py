"""How a job on an engine ended, from what its runner and its engine say. Pure."""

import re
from collections.abc import Mapping
from typing import Any

from lwj.engines.engine import Status
from lwj.job import outcome, states
from lwj.job.outcome import NEVER_RAN
from lwj_broker.job.running.progress import CANCELLED_BY_USER

Result = dict[str, Any]  # The state and the other fields that the job ends with, by key.

_NOT_INSTALLED = re.compile(
    r".*(No module named '?lwj|exec:.*not found|exec:.*no such file|execve.*no such file).*", re.IGNORECASE
)
_CAUSE = re.compile(r"lwj(?!.*another node)|srun: error: Unable|mkdir: ")
_WARNING = re.compile(r"(?m)^lwj start: warning: .*")
_MISSING_COMMAND = 127
_SIGTERM = 15


def failure(reason: str, exit_code: int = NEVER_RAN) -> Result:
    return {"state": states.FAILED, "exit_code": exit_code, "reason": reason}


def cancellation(told: Mapping[str, Any] | None, *, has_run: bool) -> Result:
    if not has_run:
        return {"state": states.CANCELLED, "exit_code": NEVER_RAN, "reason": CANCELLED_BY_USER}
    result = told if told and told["state"] == states.COMPLETE else {"exit_code": outcome.exit_code(_SIGTERM)}
    return {**result, "state": states.COMPLETE, "reason": CANCELLED_BY_USER}


def of_end(title: str, engine: str, status: Status, told: Mapping[str, Any] | None, words: str) -> Result:
    """`told` is the runner's result, if it got so far, and `words` what was printed beside the result log."""
    if told and not status.was_killed:
        warnings = _WARNING.findall(words)
        return {**told, "errors": warnings} if warnings else dict(told)
    if not told and (missing := _NOT_INSTALLED.search(f"{status.words}\n{words}")):
        remedy = f"install it there, or set python under [engines.{engine}]"
        return failure(
            f"lwj is not installed where {title} ran ({missing[0].strip()}); {remedy}", _MISSING_COMMAND
        )
    if status.was_killed:
        exit_code = (told and told["exit_code"]) or NEVER_RAN
        return {**(told or {}), **failure(f"{title} was ended by the engine: {status.words}", exit_code)}
    lines = [line.strip() for line in words.splitlines() if line.strip()]
    telling = [line for line in lines if _CAUSE.match(line)][:1] or lines[-1:]
    return failure(": ".join([f"{title} ended without a result ({status.words})", *telling]))
