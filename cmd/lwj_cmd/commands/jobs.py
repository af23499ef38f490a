"""`lwj jobs`."""

from __future__ import annotations

from lwj.client import connect, locate
from lwj.errors import LwjError
from lwj.job import outcome, queries, states
from lwj.options import Option
from lwj_cmd import job_text, selection
from lwj_cmd.command import JSON, RUN_AND_WATCH, Given, command
from lwj_cmd.job_text import NOTHING
from lwj_cmd.table import Table
from lwj_cmd.terminal import say, warn, write

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator

    from lwj.client import Body

_TITLES = ("ID", "STATE", "EXIT", "TASKS", "GPUS", "TIME", "NAME", "REASON")
_COUNTS = ("running", "waiting", *outcome.ALL)
_TREE = Option("tree", "add the jobs of instances inside this one: 3/1 is job 1 inside job 3")


@command(
    selection.OPERANDS,
    *selection.OPTIONS,
    Option("quiet", "print only the ids, one on each line", letter="q"),
    _TREE,
    Option("all_users", "show instead which GPUs each user of the host holds, and how many jobs wait"),
    JSON,
    section=RUN_AND_WATCH,
    place=3,
    examples={
        "lwj jobs": "See what runs, what waits, and why",
        "lwj jobs --failed --name sweep": "List the failures of one sweep",
        "lwj jobs -q --state running": "Print the ids of the running jobs, for a script",
    },
)
def main(given: Given) -> None:
    """List jobs, with their GPUs and why they wait.

    With no selection, it shows what is running, next in line or recent, an array in one row. With one,
    and with -q or --json, it shows every job that matches on its own.
    """
    chosen = selection.optional(given)
    if given["all_users"]:
        if chosen or given["quiet"] or given["tree"]:
            raise LwjError("--all-users shows users, and no jobs; give it alone, or with --json")
        from lwj_cmd import all_users

        all_users.show(as_json=given["json"])
    else:
        _list(given, chosen)


def _list(given: Given, chosen: Body | None) -> None:
    if given["quiet"] and (given["json"] or given["tree"]):
        raise LwjError("-q prints this instance's ids alone; leave out either -q, or --json and --tree")
    table = Table(*_TITLES)
    with connect() as client:
        if given["quiet"]:
            for page in filter(None, queries.pages(client, chosen or {"all": True})):
                say("\n".join(str(job["id"]) for job in page))
        elif given["tree"]:
            from lwj_cmd import job_tree

            jobs = job_tree.listings(client, chosen or {"all": True})
            if given["json"]:
                _say_json_list([jobs])
            else:
                table.say(_tree_rows(jobs))
        elif given["json"]:
            _say_json_list(queries.pages(client, chosen or {"all": True}))
        elif chosen:
            for page in queries.pages(client, chosen):
                table.say(_row(job).values() for job in page)
        else:
            overview = client.call("job.overview", repeatable=True)
            table.say(_row(**row).values() for row in overview["rows"])
            if overview["more"]:
                warn(f"{given.prog}: there are more jobs; --all lists every one")
            if not any(locate()) and not any(map(_is_active, overview["rows"])):
                from lwj.client import login_nodes

                login_nodes.tell()


def _is_active(row: Body) -> bool:
    array = row.get("array")
    return bool(array["running"] or array["waiting"]) if array else not row["job"]["outcome"]


def _row(job: Body, array: Body | None = None) -> dict[str, object]:
    row = {
        "id": job["id"],
        "state": job_text.state(job["outcome"] or job["state"]),
        "exit": NOTHING if job["exit_code"] is None else job["exit_code"],
        "tasks": job["ntasks"],
        "gpus": job_text.gpus(job),
        "time": job_text.runtime(job),
        "name": job_text.title(job) + ("" if array else job_text.index(job)),
        "reason": _reason(job),
    }
    return row | _folded(job, array) if array else row


def _reason(job: Body) -> str:
    again = job["rerun_as"] and f"run again as job {job['rerun_as']}"
    there = job["engine_id"] and f"{job['on']} job {job['engine_id']}"
    return "; ".join(filter(None, (again, job["reason"] or there)))


def _tree_rows(jobs: list[Body], path: str = "") -> Iterator[list[object]]:
    for job in jobs:
        yield list((_row(job) | {"id": f"{path}{job['id']}"}).values())
        yield from _tree_rows(job.get("jobs", []), f"{path}{job['id']}/")


def _folded(job: Body, array: Body) -> dict[str, object]:
    """The cells in which an array differs from the job that stands for it."""
    counts = ", ".join(f"{array[word]} {word}" for word in _COUNTS if array[word])
    if array["rerun"]:
        counts += f" ({array['rerun']} run again)"
    state = states.RUNNING if array["running"] else job["state"]
    if has_ended := state in states.ENDED:  # It has succeeded only if all of its jobs have.
        state = max(outcome.ALL, key=lambda ending: array[ending] * (ending != outcome.SUCCEEDED))
    return {
        "id": f"{array['first']}-{array['last']}",
        "state": job_text.state(state),
        "exit": array["exit_code"] if has_ended else NOTHING,
        "time": NOTHING,
        "reason": f"{counts}; {job['reason']}" if array["waiting"] and job["reason"] else counts,
    }


def _say_json_list(pages: Iterable[list[Body]]) -> None:
    """One JSON array, a job to a line, however many pages it takes."""
    import json

    lead = "[\n"
    for page in filter(None, pages):
        write((lead + ",\n".join(map(json.dumps, page))).encode())
        lead = ",\n"
    say("[]" if lead == "[\n" else "\n]")
