"""`--dry-run`."""

from __future__ import annotations

from lwj import settings_paths
from lwj.options import Option
from lwj_cmd.terminal import say

TYPE_CHECKING = False
if TYPE_CHECKING:
    from lwj.client import Body, Client

DRY_RUN = Option("dry_run", "print what --on would send to the engine, and send nothing")


def show_plan(client: Client, request: Body, *, use_defaults: bool = True) -> int:
    body = {"fields": request, "use_defaults": use_defaults, **settings_paths.of_submitter()}
    say(client.call("engine.plan", body, repeatable=True))
    return 0
