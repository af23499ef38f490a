"""`kvs wait`."""

from lwj.client import connect
from lwj.kinds import Integer
from lwj.options import Option
from lwj_cmd.command import Given
from lwj_cmd.kvs.access import kvs_command

_VERSION = Option("version", "the version to wait for", Integer())


@kvs_command(
    "VERSION",
    examples={
        "kvs wait 100": "Wait for the hundredth commit",
        "kvs wait $(($(kvs version) + 1))": "Wait for the next one",
    },
)
def main(given: Given) -> None:
    """Wait until the number of commits has reached VERSION."""
    version = _VERSION.parse(given.operands[0], "VERSION")
    with connect() as client:
        client.call("kvs.wait", {"version": version}, repeatable=True)
