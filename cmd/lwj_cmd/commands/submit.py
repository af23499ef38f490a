"""`lwj submit`."""

from __future__ import annotations

from lwj.client import connect
from lwj.errors import LwjError, counted, quoted
from lwj.idset import IdSet
from lwj.job import typos
from lwj.job.submitter import submit
from lwj.kinds import Integer, Kind, Text
from lwj.options import Option, under
from lwj_cmd import job_options
from lwj_cmd.command import DRY_RUN, JSON, RUN_AND_WATCH, WAIT, Given, command
from lwj_cmd.terminal import say, say_json, warn

TYPE_CHECKING = False
if TYPE_CHECKING:
    from lwj.client import Body


class _Array(Kind):
    """Indexes, and after `%` how many of them may run at once. As for Slurm, 0 there is no limit."""

    wants = "indexes such as 0-99, 1,5,10-19 or 0-100:5, and perhaps a limit such as %4"
    metavar = "INDEXES"

    def parse(self, text: str) -> tuple[str, int]:
        from lwj.job.arrays import Indexes

        indexes, percent, limit = text.partition("%")
        return Indexes().check(indexes), Integer().parse(limit) if percent else 0


@command(
    "[CMD...]",
    *under(
        "Many jobs at once",
        Option(
            "array",
            "a job for each index, which it finds in {{index}} and LWJ_ARRAY_INDEX; "
            "0-100:5%4 is every fifth, four at a time",
            _Array(),
            mistakes=("a",),
        ),
        Option(
            "each",
            "a job for each line of FILE (- for stdin), run by sh -c",
            Text("FILE"),
            mistakes=("each-line",),
        ),
    ),
    *job_options.OPTIONS,
    WAIT,
    JSON,
    DRY_RUN,
    Option("verbose", "say on stderr what was submitted, and how it ended", letter="v"),
    section=RUN_AND_WATCH,
    place=2,
    examples={
        "lwj submit -g 1 -J train python train.py": "Queue a job that needs one GPU",
        "lwj submit -g 1 --array 0-9 python train.py --seed '{{index}}'": "Queue ten, one for each seed",
        "lwj submit --each sweep.txt --wait": "Queue a job for each line of a file, and wait for them",
    },
)
def main(given: Given) -> int:
    """Queue a job, or many, and print the ids.

    The job runs as if you had typed it here: in this folder, with this environment.
    """
    many = _many(given)
    request = job_options.request(given) | {"awaited": True}
    typos.check(request, is_array=any(many.values()), lines=many.get("lines", ()))
    with connect() as client:
        if given.get(DRY_RUN.name):
            from lwj_cmd.dry_run import show_plan

            return show_plan(client, request, **many)
        reply = submit(client, request, **many)
        ids = IdSet([range(reply["first"], reply["last"] + 1)])
        for warning in reply["warnings"]:
            warn(f"{given.prog}: warning: {warning}")
        if given["verbose"]:
            warn(f"{given.prog}: submitted {counted(len(ids), 'job')} to {client.uri}")
        if given["json"]:
            say_json({"ids": str(ids), "first": reply["first"], "last": reply["last"], "count": len(ids)})
        else:
            say(ids)
        if reply["engine"]:
            client.call("engine.accepted", {"id": reply["first"]}, repeatable=True)
        if not given["wait"]:
            return 0
        from lwj_cmd.waiting import wait_for

        return wait_for(client, {"ids": str(ids)}, given.prog, verbose=given["verbose"])


def _array(given: Given) -> str | None:
    """The indexes. A limit after them is one more way to give --max-running."""
    if "array" not in given:
        return None
    from lwj.job import arrays

    indexes, limit = given["array"]
    if limit and given.setdefault("max_running", limit) != limit:
        raise LwjError(f"%{limit} and --max-running both limit the array; leave one out")
    return str(IdSet(arrays.indexes(indexes))) if ":" in indexes else str(indexes)


def _many(given: Given) -> Body:
    """The array's indexes or the file's lines, if the command line gives either."""
    if "each" not in given:
        if not given.operands:
            raise LwjError(f"no command given; usage: {given.prog} [OPTIONS] CMD..., or --each FILE")
        return {"array": _array(given)}
    if given.operands:
        raise LwjError(f"--each takes its commands from the file; leave out {quoted(given.operands[0])}")
    if "array" in given:
        raise LwjError("--each makes an array of its own; leave out --array")
    from lwj_cmd import command_list

    return {"lines": command_list.read(given["each"])}
