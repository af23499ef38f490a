"""`lwj restart`."""

from lwj.client import OLDEST_GREETING, Client, answers, locate, login_nodes
from lwj.client.restarting import restart_instance
from lwj.settings import load_settings
from lwj_cmd.command import INSTANCES, Given, command


@command(
    "",
    section=INSTANCES,
    place=3,
    examples={
        "lwj restart": "Take up a new version, or changed settings",
        "FLUX_URI=$uri lwj restart": "The same for an instance that lwj start --detach made",
    },
)
def main(given: Given) -> None:
    """Replace the broker with the installed version, while jobs run on.

    It returns when the new broker answers. The instance must be the default one, or have a --state-dir and
    no launcher such as srun.
    """
    host, uri = locate()
    if host:
        from lwj.client import remote

        remote.call(host, "restart", {"uri": uri})
    else:
        restart(uri)


def restart(uri: str) -> None:
    """For an instance on this host."""
    if not uri and not answers(uri):
        login_nodes.tell()
        return
    load_settings({})  # A mistake in them would keep the new broker from starting.
    with Client(uri, greeting=OLDEST_GREETING) as client:
        restart_instance(client)
