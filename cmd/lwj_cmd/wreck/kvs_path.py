"""`flux wreck kvs-path`."""

from lwj.client import connect
from lwj_cmd.command import Given, subcommand
from lwj_cmd.selection import one_id
from lwj_cmd.terminal import say


@subcommand("ID...")
def main(given: Given) -> None:
    """Print jobs' directories in the KVS."""
    with connect() as client:
        reply = client.call("job.kvspath", {"ids": list(map(one_id, given.operands))}, repeatable=True)
    say("\n".join(reply["paths"]))
