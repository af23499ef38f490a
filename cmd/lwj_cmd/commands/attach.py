"""`lwj attach`: take up a job that was started earlier."""

from __future__ import annotations

from lwj.attached.interrupts import Detached
from lwj.client import connect
from lwj.job import states
from lwj.options import Option
from lwj.output.follower import Follower
from lwj_cmd.attached.session import AttachedSession
from lwj_cmd.command import RUN_AND_WATCH, command
from lwj_cmd.commands.logs import LABEL
from lwj_cmd.selection import one_id

TYPE_CHECKING = False
if TYPE_CHECKING:
    from lwj_cmd.command import Given

NO_FOLLOW = Option("no_follow", "stop at the output that is there now", aliases=("n",))


@command(
    "ID",
    LABEL,
    NO_FOLLOW,
    section=RUN_AND_WATCH,
    examples={
        "lwj attach 7": "Return to job 7 after your connection dropped",
        "lwj attach -l last": "Follow the newest job, with each line's task number",
    },
)
def main(given: Given) -> int:
    """Show a job's output from the start, follow it, and exit with its code.

    Standard input goes to the tasks of a job from lwj run, unless it has been ended. Ctrl-C leaves the
    job running; lwj cancel ends it.
    """
    try:
        follower, session = attach(given)
    except Detached as detached:
        return detached.exit_code
    return session.conclude() if follower.job["state"] in states.ENDED else session.output_code


def attach(given: Given) -> tuple[Follower, AttachedSession]:
    """Show the output, and leave the outcome to the caller."""
    job_id, follows = one_id(given.operands[0]), not given["no_follow"]
    client = connect()
    follower = Follower(client, job_id, output=follows, attached=follows)
    session = AttachedSession(given.prog, follower, label=bool(given[LABEL.name]))
    if follows:
        session.converse(client.uri)
    else:
        session.replay()
    return follower, session
