"""`lwj rerun`."""

from lwj.client import Body, Client, connect
from lwj.errors import LwjError
from lwj.job import queries, typos
from lwj.job.fields import SUBMIT_OPTIONS
from lwj.job.submitter import settings_files
from lwj.sweeps.submission import check_notify
from lwj_cmd import job_options, selection
from lwj_cmd.command import MANAGE, WAIT, Given, command
from lwj_cmd.terminal import say, warn
from lwj_cmd.waiting import wait_for

# Here `--name` selects jobs, as it does wherever IDS stands.
_OVERRIDES = [field for field in job_options.FIELDS if all(field.name != it.name for it in selection.OPTIONS)]
_OVERRIDES += [field for field in SUBMIT_OPTIONS if field.name != "grid"]


@command(
    selection.OPERANDS,
    *selection.OPTIONS,
    WAIT,
    *_OVERRIDES,
    section=MANAGE,
    place=2,
    examples={
        "lwj rerun 7": "Run job 7 again",
        "lwj rerun --name sweep --failed --mem 16G": "Run a sweep's failures again, with more memory",
    },
)
def main(given: Given) -> int:
    """Run ended jobs again as new jobs, and print the new ids.

    Each keeps its command, folder, environment and array index. Job options override the old ones.
    Unless you give only ids, a job that was run again before counts as its latest run, so what has been
    fixed is not repeated. --failed skips the jobs that you cancelled; --state cancelled selects those.
    """
    values = job_options.chosen(given)
    check_notify(values)
    chosen = selection.of(given)
    body = {
        "jobs": chosen,
        "fields": {field.name: values[field.name] for field in _OVERRIDES if field.name in values},
        **settings_files(),
    }
    with connect() as client:
        if given.operands and "name" in given and not next(queries.pages(client, chosen)):
            raise LwjError("--name selects jobs here, and none of these has that name; leave it out")
        _check_file_names(client, chosen, given)
        reply = client.call("job.rerun", body)
        if not (ids := reply["ids"]):
            skipped = ", and --failed skips the jobs that you cancelled" if given["failed"] else ""
            warn(f"{given.prog}: nothing is left to run again; only each job's latest run counts{skipped}")
            return 0
        say(ids)
        if reply["on_engine"]:
            client.call("engine.accepted", {"id": reply["on_engine"]}, repeatable=True)
        return wait_for(client, {"ids": ids}, given.prog) if given["wait"] else 0


def _check_file_names(client: Client, chosen: Body, given: Given) -> None:
    if "output" in given or "error" in given:
        parameters = {
            name: None for job in next(queries.pages(client, chosen)) for name in job["params"] or ()
        }
        typos.check(given.among(_OVERRIDES), is_array=True, parameters=list(parameters))
