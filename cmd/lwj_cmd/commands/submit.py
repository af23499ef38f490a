"""`lwj submit`."""

from __future__ import annotations

from lwj.client import connect
from lwj.errors import LwjError, counted, printable, quoted
from lwj.idset import IdSet
from lwj.job.fields import SWEEPS
from lwj.kinds import Text
from lwj.options import Option
from lwj.sweeps import submission
from lwj_cmd import job_options
from lwj_cmd.command import DRY_RUN, JSON, RUN_AND_WATCH, WAIT, Given, command
from lwj_cmd.terminal import say, say_json, warn

TYPE_CHECKING = False
if TYPE_CHECKING:
    from lwj.client import Body

_SWEEP_OPTIONS = [option for option in submission.OPTIONS.values() if option is not submission.POINTS]
_EACH = Option(
    "each",
    "a job for each line of FILE (- for stdin), run by sh -c",
    Text("FILE"),
    mistakes=("each-line",),
    section=SWEEPS,
)


@command(
    "[CMD...]",
    *_SWEEP_OPTIONS,
    _EACH,
    *job_options.OPTIONS,
    WAIT,
    JSON,
    DRY_RUN,
    Option("verbose", "say on stderr what was submitted, and how it ended", letter="v"),
    section=RUN_AND_WATCH,
    place=2,
    examples={
        "lwj submit -g 1 -J train python train.py": "Queue a job that needs one GPU",
        "lwj submit -g 1 --grid seed=0..9 python train.py --seed '{{seed}}'": "Queue ten, one for each seed",
        "lwj submit --each sweep.txt --wait": "Queue a job for each line of a file, and wait for them",
    },
)
def main(given: Given) -> int:
    """Queue a job, or many, and print the ids.

    The job runs as if you had typed it here: in this folder, with this environment.
    """
    sweep = {name: given.pop(name) for name in submission.OPTIONS if name in given} | _lines(given)
    request = job_options.request(given, is_array=submission.is_array(sweep)) | {"awaited": True}
    plan = submission.resolve(request, sweep)
    with connect() as client:
        if given.get(DRY_RUN.name):
            from lwj_cmd.dry_run import show_plan

            return show_plan(
                client, plan.request, jobs=(plan.size, plan.shell_lines()) if plan.size else None
            )
        reply = plan.submit(client)
        ids = IdSet([range(reply["first"], reply["last"] + 1)])
        for warning in reply["warnings"]:
            warn(f"{given.prog}: warning: {warning}")
        if reply.get("existed"):
            warn(f"{given.prog}: {quoted(given['name'])} has been submitted before, so nothing is added")
        elif given["verbose"]:
            warn(f"{given.prog}: submitted {counted(len(ids), 'job')} to {client.uri}")
        if folder := reply.get("snapshot"):
            warn(f"{given.prog}: running in the snapshot {printable(folder)}")
        if given["json"]:
            answer = {"ids": str(ids), "first": reply["first"], "last": reply["last"], "count": len(ids)}
            say_json(answer | {name: reply[name] for name in ("snapshot", "existed") if name in reply})
        else:
            say(ids)
        if reply["engine"]:
            client.call("engine.accepted", {"id": reply["first"]}, repeatable=True)
        if not given["wait"]:
            return 0
        from lwj_cmd.waiting import wait_for

        # By its name, an earlier submission counts with its reruns.
        chosen = {"name": given["name"]} if reply.get("existed") else {"ids": str(ids)}
        return wait_for(client, chosen, given.prog, verbose=given["verbose"])


def _lines(given: Given) -> Body:
    """The commands of `--each`, if it is given."""
    if "each" not in given:
        if not given.operands:
            raise LwjError(f"no command given; usage: {given.prog} [OPTIONS] CMD..., or --each FILE")
        return {}
    if given.operands:
        raise LwjError(f"--each takes its commands from the file; leave out {quoted(given.operands[0])}")
    from lwj_cmd import command_list

    return {"lines": command_list.read(given["each"])}
