"""`flux wreck setopt`."""

from lwj.client import connect
from lwj.job.fields import REQUEST_FIELDS
from lwj_cmd.command import Given, subcommand
from lwj_cmd.wreck import tables


@subcommand("NAME[=VALUE]...")
def main(given: Given) -> None:
    """Set -o options for every job. The value false or no removes one."""
    options = REQUEST_FIELDS["options"].parse(",".join(given.operands))
    with connect() as client:
        tables.update(client, tables.OPTIONS, {name: value or None for name, value in options.items()})
