"""`lwj rerun`."""

from lwj import settings_paths
from lwj.client import connect
from lwj.job import typos
from lwj.job.fields import JOB_OPTIONS
from lwj_cmd import selection
from lwj_cmd.command import WAIT, Given, command
from lwj_cmd.terminal import say, warn
from lwj_cmd.waiting import wait_for

# Here `--name` selects jobs, as it does wherever IDS stands.
_OVERRIDES = [field for field in JOB_OPTIONS if all(field.name != it.name for it in selection.OPTIONS)]


@command(selection.OPERANDS, *selection.OPTIONS, WAIT, *_OVERRIDES)
def main(given: Given) -> int:
    """Run ended jobs again as new jobs, and print the new ids.

    Each keeps its command, folder, environment and array index. Job options override the old ones.
    With --failed, a job that was run again before counts as its latest run.
    """
    typos.check(given.among(_OVERRIDES), is_array=True)
    body = {
        "jobs": selection.of(given),
        "fields": given.among(_OVERRIDES),
        **settings_paths.of_submitter(),
    }
    with connect() as client:
        ids = client.call("job.rerun", body)["ids"]
        if not ids:
            warn(f"{given.prog}: there is no such job to run again")
            return 0
        say(ids)
        return wait_for(client, {"ids": ids}, given.prog) if given["wait"] else 0
