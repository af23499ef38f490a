"""Telling of the settings that a running instance has yet to take up."""

import os
from contextlib import suppress

from lwj import settings_paths
from lwj.client import Client, default_uri
from lwj.errors import LwjError, printable
from lwj_cmd.terminal import warn


def warn_of_unapplied(prog: str) -> None:
    """With no instance there is nothing to say, and none is started."""
    with suppress(LwjError), Client(os.environ.get("FLUX_URI") or default_uri()) as client:
        client.call("settings.reload")
        for warning in client.call("settings.unapplied", settings_paths.of_submitter()):
            warn(f"{prog}: warning: {printable(warning)}")
