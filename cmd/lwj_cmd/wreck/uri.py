"""`flux wreck uri`."""

from lwj.client import Body, Client, connect
from lwj.errors import LwjError, printable
from lwj.job import states
from lwj.options import Option
from lwj_cmd.command import Given, subcommand
from lwj_cmd.terminal import say
from lwj_cmd.wreck import tables
from lwj_cmd.wreck.common import ACTIVE, MAX, command_of, job_named, listed_jobs, say_rows

_FORMAT = "%6s %6s %-9s %-40s %-.13s"
_HEADER = ("ID", "NTASKS", "STATE", "FLUX_URI", "COMMAND")


@subcommand("[IDS...]", MAX, ACTIVE, Option("bare", "print one job's URI alone", letter="b"))
def main(given: Given) -> None:
    """List running jobs, with the URIs of those that are instances."""
    with connect() as client:
        if given["bare"]:
            say(_only_uri(client, given.operands))
            return
        rows = [
            (job["id"], job["ntasks"], job["state"], printable(_uri(client, job)), command_of(job))
            for job in listed_jobs(client, given)
            if job["state"] == states.RUNNING
        ]
    say_rows(_FORMAT, _HEADER, rows)


def _only_uri(client: Client, words: list[str]) -> str:
    if len(words) != 1:
        raise LwjError("--bare prints one job's URI; give one ID")
    job = job_named(client, words[0])
    if uri := _uri(client, job):
        return uri
    raise LwjError(f"job {job['id']} has no URI; it is no instance, or has not started one yet")


def _uri(client: Client, job: Body) -> str:
    return str(tables.read(client, f"lwj.{job['id']}.flux").get("remote_uri", ""))
