"""`flux jstat update`."""

import os

from lwj.client import connect
from lwj.errors import LwjError, quoted
from lwj.kvs_values import parse_json
from lwj_cmd.command import Given
from lwj_cmd.jstat.attributes import attribute_named, jstat_command
from lwj_cmd.wreck.common import job_named


@jstat_command("ID ATTR JSON")
def main(given: Given) -> None:
    """Write an attribute into a job's record, in the shape that query prints."""
    word, name, text = given.operands
    attribute = attribute_named(name)
    try:
        block = parse_json(os.fsencode(text))
    except ValueError:
        block = None
    if not isinstance(block, dict) or list(block) != [name]:
        raise LwjError(f'{quoted(text)} is not JSON of the shape {{"{name}": ...}}')
    with connect() as client:
        attribute.write(client, job_named(client, word), block[name])
