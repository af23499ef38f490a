"""`lwj stop`."""

import os

from lwj.client import OLDEST_GREETING, Client, answers, default_uri
from lwj.client.stopping import stop_instance
from lwj.options import Option
from lwj_cmd.command import Given, command


@command("", Option("force", "kill the jobs that are running", letter="f", default=False))
def main(given: Given) -> None:
    """End the instance, and return once it is gone.

    Without --force, it is refused while jobs are active.
    """
    uri = os.environ.get("FLUX_URI")
    if not uri and not answers(default_uri()):
        return
    with Client(uri or default_uri(), greeting=OLDEST_GREETING) as client:
        stop_instance(client, force=given["force"])
