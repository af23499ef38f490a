"""`lwj stop`."""

from lwj.client import OLDEST_GREETING, Client, answers, locate, login_nodes
from lwj.client.stopping import stop_instance
from lwj.options import Option
from lwj_cmd.command import INSTANCES, Given, command
from lwj_cmd.terminal import warn


@command(
    "",
    Option("force", "kill the jobs that are running", aliases=("f",), default=False),
    section=INSTANCES,
    place=2,
    examples={
        "lwj stop": "End the instance if it is idle",
        "lwj stop --force": "End it, and kill its running jobs",
    },
)
def main(given: Given) -> None:
    """End the instance, and return once it is gone.

    Without --force, it is refused while jobs are active.
    """
    host, uri = locate()
    if host:
        from lwj.client import remote

        folder = remote.call(host, "stop", {"uri": uri, "force": given["force"]})
    else:
        folder = stop(uri, given["force"])
    if folder:
        from lwj import kept

        warn(f"{given.prog}: {f'on {host}, ' if host else ''}{kept.notice(folder)}")


def stop(uri: str, force: bool) -> str | None:
    """For an instance on this host. Returns the folder that its state was moved to, if any."""
    if not uri and not answers(uri):
        login_nodes.tell()
        return None
    with Client(uri, greeting=OLDEST_GREETING) as client:
        return stop_instance(client, force=force)
