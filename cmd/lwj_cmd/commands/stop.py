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

        notices = remote.call(host, "stop", {"uri": uri, "force": given["force"]})
    else:
        notices = stop(uri, given["force"])
    for notice in notices:
        warn(f"{given.prog}: {f'on {host}, ' if host else ''}{notice}")


def stop(uri: str, force: bool) -> list[str]:
    """For an instance on this host. Returns what its user should know."""
    if not uri and not answers(uri):
        login_nodes.tell()
        return []
    with Client(uri, greeting=OLDEST_GREETING) as client:
        reply = stop_instance(client, force=force)
    notices = [
        f"worker {name} is out of reach, so its jobs run on; end them there, by stopping its lwj join"
        for name in reply.get("out_of_reach", ())
    ]
    if folder := reply.get("kept"):
        from lwj import kept

        notices.append(kept.notice(folder))
    return notices
