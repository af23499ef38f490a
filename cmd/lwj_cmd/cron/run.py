"""`lwj cron run`."""

from lwj.client import connect
from lwj.cron.requests import named
from lwj.errors import LwjError
from lwj_cmd.command import Given, command
from lwj_cmd.terminal import say


@command(
    "NAME [ARG...]",
    examples={
        "lwj cron run nightly": "Run it now",
        "lwj cron run nightly -- --epochs 1": "Add arguments to its command",
    },
)
def main(given: Given) -> None:
    """Run a cron job now, with any further arguments, and print the job's id."""
    name, *arguments = given.operands
    client = connect()
    job_id = client.call("cron.run", {"name": name, "arguments": arguments})
    if job_id is None:
        cron_job = named(client, name)
        if cron_job["disabled"]:
            raise LwjError(f"{name} is disabled; enable it with lwj cron add --replace")
        if cron_job["runs"] and cron_job["runs"][-1]["job"]:
            raise LwjError(
                f"{name} is under way as job {cron_job['runs'][-1]['job']}; wait for that, or cancel it"
            )
        raise LwjError(f"{name} has failed and was not started again now; see lwj cron list and lwj dmesg")
    say(job_id)
