"""`/v1/actions`: steering the jobs of a selection."""

from typing import Any

from lwj.errors import LwjError
from lwj.job import queries
from lwj.job.fields import UPDATE_OPTIONS
from lwj.job.submitter import settings_files
from lwj_http.calls import Call

SELECTION = (queries.IDS, *queries.FILTERS)


def cancel_jobs(call: Call) -> dict[str, int]:
    """Cancel the selected jobs that have not ended."""
    return _act(call, "job.cancel")


def hold_jobs(call: Call) -> dict[str, int]:
    """Keep the selected waiting jobs from starting."""
    return _act(call, "job.hold")


def release_jobs(call: Call) -> dict[str, int]:
    """Let the selected held jobs start."""
    return _act(call, "job.release")


def requeue_jobs(call: Call) -> dict[str, int]:
    """Stop the selected running jobs, and queue them again."""
    return _act(call, "job.requeue")


def update_jobs(call: Call) -> dict[str, int]:
    """Change the selected jobs that have not ended, as lwj update does."""
    given = call.checked((*SELECTION, *UPDATE_OPTIONS))
    changes = {field.name: given.pop(field.name) for field in UPDATE_OPTIONS if field.name in given}
    if not changes:
        raise LwjError(f"nothing to change; give {' or '.join(field.name for field in UPDATE_OPTIONS)}")
    return {
        "count": call.client.call(
            "job.update", {"jobs": given, "fields": changes, **settings_files()}, repeatable=True
        )
    }


def rerun_jobs(call: Call) -> dict[str, Any]:
    """Run the selected ended jobs again as new jobs, as lwj rerun does."""
    body = {"jobs": call.checked(SELECTION), "fields": {}, **settings_files()}
    return {"ids": call.client.call("job.rerun", body)["ids"]}


def _act(call: Call, topic: str) -> dict[str, int]:
    return {"count": call.client.call(topic, {"jobs": call.checked(SELECTION)})}
