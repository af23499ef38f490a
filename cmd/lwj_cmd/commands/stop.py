"""`lwj stop`."""

import os

from lwj.client import OLDEST_GREETING, Client, answers, default_uri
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
    uri = os.environ.get("FLUX_URI")
    if not uri and not answers(default_uri()):
        return
    with Client(uri or default_uri(), greeting=OLDEST_GREETING) as client:
        folder = stop_instance(client, force=given["force"])
    if folder:
        from lwj import kept

        warn(f"{given.prog}: {kept.notice(folder)}")
