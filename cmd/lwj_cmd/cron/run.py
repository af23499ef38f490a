"""`lwj cron run`."""

from lwj.client import connect
from lwj.errors import LwjError
from lwj.timed.requests import named
from lwj_cmd.command import Given, command
from lwj_cmd.terminal import say


@command("NAME [ARG...]")
def main(given: Given) -> None:
    """Run a timed job now, with any further arguments, and print the job's id."""
    name, *arguments = given.operands
    client = connect()
    job_id = client.call("cron.run", {"name": name, "arguments": arguments})
    if job_id is None:
        timed = named(client, name)
        if timed["disabled"]:
            raise LwjError(f"{name} is disabled; define it again to run it")
        if timed["runs"] and timed["runs"][-1]["job"]:
            raise LwjError(
                f"{name} is under way as job {timed['runs'][-1]['job']}; wait for that, or cancel it"
            )
        raise LwjError(f"{name} has failed and was not started again now; see lwj cron list and lwj dmesg")
    say(job_id)
