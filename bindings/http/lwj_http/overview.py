"""The whole instance at a glance. Every answer is bounded, however many jobs there are."""

import time
from statistics import fmean
from typing import Any

from lwj.client import Body, Client
from lwj.job import outcome, states
from lwj.job.paging import MOST_JOBS_WITH_ATTEMPTS
from lwj.kinds import Duration, Integer
from lwj.options import Option
from lwj_http.calls import Call
from lwj_http.jobs import job_id

SINCE = Option("since", "only jobs that ended at this epoch time or later", Duration(), default=0)
UNTIL = Option("until", "only jobs that had ended by this epoch time: the last page's next", Duration())
LIMIT = Option("limit", "the most ended jobs", Integer(1, MOST_JOBS_WITH_ATTEMPTS), default=500)

_MOST_RUNNING = 100
_SAMPLE = 10  # The latest successes of an array, by which the rest are judged.


def overview(call: Call) -> dict[str, Any]:
    """Read the counts of jobs, the resources, the running jobs, the recent submissions and the workers."""
    client = call.client
    running = _search(client, {"state": list(states.STARTED)}, limit=_MOST_RUNNING)
    submissions = client.call("job.overview", repeatable=True)
    uses_workers = client.call("instance.uses-workers", repeatable=True)
    return {
        "counts": client.call("job.counts", repeatable=True),
        "resources": client.call("resource.list", repeatable=True),
        "running": running,
        "submissions": [_with_estimate(client, row, running) for row in submissions["rows"]],
        "more": submissions["more"],
        "workers": client.call("workers.list", repeatable=True) if uses_workers else None,
    }


def submission(call: Call) -> dict[str, Any]:
    """Read the progress of the array that a job is in."""
    row = call.client.call("job.submission", {"id": job_id(call)}, repeatable=True)
    running = _search(call.client, {"state": list(states.STARTED)}, limit=_MOST_RUNNING)
    return _with_estimate(call.client, row, running)


def attempts(call: Call) -> dict[str, Any]:
    """List who held which GPUs and cores when: the active jobs, and those that ended last."""
    body = {option.name: call.query(option) for option in (SINCE, UNTIL, LIMIT)}
    page: Body = call.client.call("job.attempts", body, repeatable=True)
    held = {node["rank"] for attempt in page["attempts"] for node in attempt["nodes"]}
    body = {"probe": False, "first_former": min(held, default=None)}
    resources = call.client.call("resource.list", body, repeatable=True)
    return page | {"ranks": resources["ranks"] + resources["unavailable"]}


def seconds_left(array: Body, successes: list[Body], running: list[Body], now: float) -> float:
    """If the rest take as long as these successes did, and as many run at once as now."""
    usual = fmean(run["end_time"] - run["starting_time"] for job in successes for run in job["attempts"][-1:])
    rests = [max(0, usual - (now - (job["starting_time"] or now))) for job in running] or [usual / 2]
    return float(max(*rests, fmean(rests) + usual * array["waiting"] / array["running"]))


def _with_estimate(client: Client, row: Body, running: list[Body]) -> Body:
    array = row.get("array")
    if array is None:
        return {"job": row["job"], "array": None}
    left = None
    if array["running"] and array[outcome.SUCCEEDED]:
        own = [job for job in running if job["array"] == array["first"]]
        # Jobs start in id order, so the search need not pass through those that wait.
        last = (
            max((job["id"] for job in own), default=row["job"]["id"]) if array["waiting"] else array["last"]
        )
        selection = {"ids": f"{array['first']}-{last}", "state": [outcome.SUCCEEDED]}
        if successes := _search(client, selection, sort="-id", limit=_SAMPLE):
            left = seconds_left(array, successes, own, time.time())
    return {"job": row["job"], "array": array | {"seconds_left": left}}


def _search(client: Client, selection: Body, **how: Any) -> list[Body]:
    return list(client.call("job.search", {"jobs": selection, **how}, repeatable=True)["jobs"])
