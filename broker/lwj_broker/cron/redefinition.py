"""Defining a cron job whose name is taken: what counts as a change, and what goes on from the old one."""

import errno

from lwj.errors import LwjError
from lwj.job.fields import JOB_OPTIONS
from lwj_broker.cron.cron_job import CronJob

_RULES = ("schedule", "time_zone", "parents", "retries", "concurrent", "soft_error", "chronos")
# The rest of a request is its submitter's environment, which differs from one login to the next.
_TYPED_FIELDS = {"cmdline": "command", "cwd": "folder"} | {field.name: field.name for field in JOB_OPTIONS}
_COUNTERS = ("success_count", "error_count", "errors_since_last_success", "last_success", "last_error")


def require_unchanged(old: CronJob, new: CronJob) -> str | None:
    """Refuse a change. Returns a warning if replacing the old one would do anything nonetheless."""
    if changes := _changes(old, new):
        cause = f"{old.name} is defined already, and differs in its {', '.join(changes)}"
        raise LwjError(f"{cause}; add --replace to change it", errno.EEXIST)
    if _has_failed_too_often(old) and not new.disabled:
        return f"{old.name} is unchanged, and stays disabled after its failures; --replace enables it"
    if (old.environ, old.fields) != (new.environ, new.fields):
        return f"{old.name} is unchanged, and keeps the environment that it has; --replace gives it this one"
    return None


def carry_over(old: CronJob, new: CronJob, *, as_chronos: bool) -> None:
    """Go on where `old` stands, so that no run is skipped or repeated. `new` has begun its schedule.

    Chronos takes the counters as they are given, and starts any schedule that is new or used up.
    """
    now = new.created
    new.runs, new.history = old.runs, old.history
    if not (old.disabled and old.is_released):
        new.ready_parents = [parent for parent in old.ready_parents if parent in new.parents]
    is_unchanged = not as_chronos and not _changes(old, new)
    if is_unchanged and not _has_failed_too_often(old):
        vars(new).update({name: getattr(old, name) for name in (*_COUNTERS, "disabled")})
    goes_on = _has_same_schedule(old, new) and (old.due is not None or is_unchanged)
    if goes_on:
        new.schedule, new.created, new.due, new.remaining = old.schedule, old.created, old.due, old.remaining
    # Times that passed before this schedule was in force were not missed.
    is_newly_in_force = (old.disabled and not new.disabled) or not (goes_on or as_chronos)
    if is_newly_in_force and new.remaining is None and new.due is not None and new.due < now:
        new.due = new.parse_schedule().after(now)


def _changes(old: CronJob, new: CronJob) -> list[str]:
    changes = [shown for name, shown in _TYPED_FIELDS.items() if old.fields.get(name) != new.fields.get(name)]
    changes += [name for name in _RULES if getattr(old, name) != getattr(new, name)]
    if old.disabled != new.disabled and not (
        old.disabled and (old.remaining == 0 or _has_failed_too_often(old))
    ):
        changes.append("disabled")
    return [name.replace("_", "-") for name in changes]


def _has_failed_too_often(cron_job: CronJob) -> bool:
    """Whether it was its failures that disabled it. Its user's `--disabled` clears their count."""
    return cron_job.disabled and cron_job.errors_since_last_success > 0 and cron_job.remaining != 0


def _has_same_schedule(old: CronJob, new: CronJob) -> bool:
    """As it was given, or as it is listed now."""
    if old.schedule is None or old.time_zone != new.time_zone:
        return False
    return new.schedule in (old.schedule, old.parse_schedule().text(old.remaining, old.due))
