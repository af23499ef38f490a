"""`flux wreck last-jobid`."""

from lwj.client import connect
from lwj.options import Option
from lwj_cmd.command import Given, subcommand
from lwj_cmd.terminal import say


@subcommand("", Option("kvs_path", "print its directory instead", letter="p"))
def main(given: Given) -> None:
    """Print the id of the newest job."""
    with connect() as client:
        job_id = client.call("job.last", repeatable=True)
    say(f"lwj.{job_id}" if given["kvs_path"] else job_id)
