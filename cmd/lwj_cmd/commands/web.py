"""`lwj web`."""

import errno
from functools import partial

from lwj import extras
from lwj.client import Client, connect
from lwj.errors import LwjError
from lwj.job.submitter import build_request
from lwj.kinds import Integer
from lwj.options import Option
from lwj_cmd.command import RUN_AND_WATCH, Given, command
from lwj_cmd.commands.serve import HOST, TLS
from lwj_cmd.terminal import say


@command(
    "",
    Option("port", "the port (default: a free one)", Integer(0, 65535), default=0),
    Option("read_only", "give a link that can only look"),
    HOST,
    *TLS,
    section=RUN_AND_WATCH,
    place=9,
    examples={
        "lwj web": "Print a link to the page, and serve it until Ctrl-C",
        "lwj --host gpubox web": "Serve the queue of gpubox on this machine",
        "lwj web --read-only --host 0.0.0.0 --tls-cert cert.pem": "Let a phone look",
    },
)
def main(given: Given) -> None:
    """Watch and steer the queue in a browser.

    Whoever has the link can run any command as you, unless you give --read-only.
    """
    with extras.needed("http"):
        import secrets

        from lwj_http import server
        from lwj_http.app import build_page
        from lwj_http.calls import Policy
        from lwj_http.guard import Credentials

    token = secrets.token_urlsafe(32)
    address = server.Address(given["host"], given["port"], given["tls_cert"], given["tls_key"])
    names = address.names()
    # While this connection is open, the default instance does not go idle.
    with connect() as client:
        reach = partial(_reach, client.uri)
        policy = Policy(build_request({}, []), is_read_only=bool(given["read_only"]), connect=reach)
        app = build_page(policy, Credentials.bearer(token), names)
        server.run(app, address, lambda _, port: say(f"{address.url(names[0], port)}/#token={token}"))


def _reach(uri: str) -> Client:
    """Unlike `connect`, this starts no instance: an open page must not undo `lwj stop`."""
    try:
        return Client(uri)
    except LwjError as error:
        if error.errno not in (errno.ENOENT, errno.ECONNREFUSED):
            raise
        raise LwjError("the instance is not running; start it again", error.errno) from None
