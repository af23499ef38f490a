"""`lwj purge`."""

from lwj.client import Body, Client, connect
from lwj.errors import LwjError, counted, printable
from lwj.idset import IdSet
from lwj.kinds import Duration, Integer
from lwj.options import Option
from lwj_cmd import selection
from lwj_cmd.command import MANAGE, Given, command
from lwj_cmd.terminal import say, warn

_BOUNDS = (
    Option("older_than", "only jobs that ended longer ago than this", Duration(), aliases=("age-limit",)),
    Option("keep", "spare the N newest of the jobs that have ended", Integer(), aliases=("num-limit",)),
)


@command(
    selection.OPERANDS,
    *_BOUNDS,
    Option("snapshots", "also remove what jobs wrote in the snapshots of which no job is left"),
    Option("dry_run", "say what would go, and remove nothing"),
    *selection.OPTIONS,
    section=MANAGE,
    place=7,
    examples={
        "lwj purge --older-than 30d": "Remove the jobs that ended over 30 days ago",
        "lwj purge --keep 1000": "Remove all but the newest thousand",
    },
)
def main(given: Given) -> None:
    """Remove jobs that have ended, with their keys and output, and free their disk space.

    A job goes only if every option that is given allows it. Active jobs and files named by -O stay, and
    no id is ever used again. A snapshot goes with its last job, unless a job has written files in it.
    """
    bounds = given.among(_BOUNDS)
    jobs = selection.optional(given)
    if not (jobs or bounds or given["snapshots"]):
        raise LwjError("no jobs given; use --older-than 30d, --keep 1000, --all, or ids")
    body = {"jobs": jobs or {"all": True}, **bounds}
    with connect() as client:
        if given["dry_run"]:
            _tell_what_would_go(client, body if jobs or bounds else None, snapshots=bool(given["snapshots"]))
            return
        if jobs or bounds:
            say(f"purged {counted(client.call('job.purge', body), 'job')}")
        snapshots = client.call("snapshot.purge", {"force": bool(given["snapshots"])}, repeatable=True)
    if snapshots["removed"] or given["snapshots"]:
        say(f"removed {counted(snapshots['removed'], 'snapshot')}")
    for folder in map(printable, snapshots["kept"]):
        if given["snapshots"]:
            warn(f"{given.prog}: cannot remove {folder}; see to its permissions")
        else:
            warn(f"{given.prog}: kept {folder}, where jobs wrote files; lwj purge --snapshots removes it")


def _tell_what_would_go(client: Client, body: Body | None, *, snapshots: bool) -> None:
    ids = client.call("job.purge", body | {"dry_run": True}, repeatable=True) if body else ""
    if body:
        say(f"would purge {counted(len(IdSet.parse(ids)), 'job')}{f': {ids}' if ids else ''}")
    if snapshots:
        folders = client.call("snapshot.unused", {"ids": ids}, repeatable=True)
        say("\n".join([f"would remove {counted(len(folders), 'snapshot')}", *map(printable, folders)]))
