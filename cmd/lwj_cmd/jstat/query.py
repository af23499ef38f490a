"""`flux jstat query`."""

import json

from lwj.client import connect
from lwj_cmd.command import Given
from lwj_cmd.jstat.attributes import attribute_named, jstat_command
from lwj_cmd.terminal import say
from lwj_cmd.wreck.common import job_named


@jstat_command("ID ATTR")
def main(given: Given) -> None:
    """Print a job's jobid, state-pair, rdesc, R_lite or rdl."""
    word, name = given.operands
    attribute = attribute_named(name)
    with connect() as client:
        job = job_named(client, word)
        value = attribute.read(client, job)
    say(f"Job Control Block: attribute {name} for job {job['id']}\n{json.dumps({name: value}, indent=2)}")
