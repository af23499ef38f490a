"""`flux wreck cancel`."""

import signal

from lwj.client import connect
from lwj.options import Option
from lwj_cmd.command import Given, subcommand
from lwj_cmd.selection import one_id
from lwj_cmd.wreck.common import require_scheduler


@subcommand("ID", Option("force", "do it in an instance without a scheduler too", letter="f"))
def main(given: Given) -> None:
    """Cancel a waiting job, or kill one that has started."""
    chosen = {"ids": str(one_id(given.operands[0]))}
    with connect() as client:
        if not given["force"]:
            require_scheduler(client, "job cancel")
        client.call("job.cancel", {"jobs": chosen, "signal": int(signal.SIGKILL)}, repeatable=True)
