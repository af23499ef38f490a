"""`lwj serve`."""

import os
import stat

from lwj import extras, textfile
from lwj.client import connect
from lwj.errors import LwjError, quoted
from lwj.job.submitter import build_request
from lwj.kinds import Integer, Text
from lwj.options import Option
from lwj_cmd.command import INSTANCES, Given, command
from lwj_cmd.terminal import say

GPU_FEATURE = "gpu_resources"
_FILE = Text("FILE")
HOST = Option(
    "host", "the address (default 127.0.0.1); any other needs TLS", Text("HOST"), default="127.0.0.1"
)
TLS = (
    Option("tls_cert", "serve HTTPS with this PEM certificate", _FILE),
    Option("tls_key", "its key, if that is in a file of its own", _FILE),
)
_OPEN_TO_OTHERS = stat.S_IRGRP | stat.S_IWGRP | stat.S_IROTH | stat.S_IWOTH


@command(
    "",
    Option("port", "the port (default 8080); 0 takes a free one", Integer(0, 65535), default=8080),
    HOST,
    Option("credentials_file", "a file with user:password (default: print a new bearer token)", _FILE),
    *TLS,
    Option(
        "enable_features",
        f"{GPU_FEATURE}: let Chronos jobs have GPUs",
        Text("LIST"),
        aliases=("enable_features",),
    ),
    Option(
        "default_gpus",
        "GPUs for a Chronos job that gives no gpus",
        Integer(),
        default=0,
        aliases=("mesos_task_gpu",),
    ),
    section=INSTANCES,
    examples={
        "lwj serve": "Serve on 127.0.0.1:8080, with a new token",
        "lwj serve --host 0.0.0.0 --tls-cert cert.pem --credentials-file login": "Serve other hosts too",
    },
)
def main(given: Given) -> None:
    """Serve the REST API: Chronos's routes, /v1/jobs and /v1/metrics."""
    allows_gpus = _allows_gpus(given)
    login = _read_login(given["credentials_file"]) if "credentials_file" in given else None
    with extras.needed("http"):
        import secrets

        from lwj_http import server
        from lwj_http.app import build_api
        from lwj_http.calls import Policy
        from lwj_http.guard import Credentials

    token = secrets.token_urlsafe(32)
    credentials = Credentials.basic(login) if login else Credentials.bearer(token)
    app = build_api(Policy(build_request({}, []), allows_gpus, given["default_gpus"]), credentials)
    address = server.Address(given["host"], given["port"], given["tls_cert"], given["tls_key"])

    def announce(host: str, port: int) -> None:
        url = address.url(host, port)
        say(url if login else f"{url}\nAuthorization: Bearer {token}")

    # While this connection is open, the default instance does not go idle.
    with connect():
        server.run(app, address, announce)


def _allows_gpus(given: Given) -> bool:
    features = (given["enable_features"] or "").replace(",", " ").split()
    for feature in features:
        if feature != GPU_FEATURE:
            raise LwjError(f"unknown feature {quoted(feature)}; the only one is {GPU_FEATURE}")
    if given["default_gpus"] and not features:
        raise LwjError(f"--default-gpus would give GPUs that are off; add --enable-features={GPU_FEATURE}")
    return bool(features)


def _read_login(path: str) -> str:
    lines = textfile.content_lines(textfile.read(path))
    user, _, password = lines[0].strip().partition(":") if len(lines) == 1 else ("", "", "")
    if not (user and password):
        raise LwjError(f"{quoted(path)} does not hold one line of user:password; write that into it")
    status = os.stat(0 if path == "-" else path)
    if stat.S_ISREG(status.st_mode) and status.st_mode & _OPEN_TO_OTHERS:
        cause = f"others can read or write {quoted(path)}, and so run commands as you"
        raise LwjError(f"{cause}; chmod 600 it, and change the password")
    return f"{user}:{password}"
