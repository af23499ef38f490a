"""`lwj --relay`, which ssh runs for a client with an `ssh://` URI.

It joins the client's channels to brokers on this host. It also answers all that a local client would find out
for itself, so a remote job runs as if it had been submitted here, just after logging in.
"""

import errno
import importlib.util
import os
import socket
import sys
import threading
from collections.abc import Callable
from typing import Any

from lwj import client, wire
from lwj.client.multiplexer import Multiplexer
from lwj.errors import LwjError
from lwj.job import submitter, typos
from lwj.sweeps import submission
from lwj_cmd.command import report
from lwj_cmd.commands.restart import restart
from lwj_cmd.commands.stop import stop
from lwj_cmd.terminal import STDERR, STDOUT


def _installation() -> dict[str, Any]:
    return {
        "lwj": os.path.abspath(sys.argv[0]),
        "python": sys.executable,
        "python_version": sys.version_info[:2],
        "has_cloudpickle": importlib.util.find_spec("cloudpickle") is not None,
    }


# Beside these there is `dial`, whose reply is an errno. After a 0, the channel leads to the broker.
_TOPICS: dict[str, Callable[..., object]] = {
    "request": submitter.build_request,
    "environ": submitter.filtered_environ,
    "folder": submitter.find_folder,
    "settings": submitter.settings_files,
    "programs": typos.check_programs,
    "sweep": submission.take_step,
    "installation": _installation,
    "stop": stop,
    "restart": restart,
}


def run(prog: str) -> int:
    if os.isatty(0):
        return report(prog, LwjError("--relay is for lwj's own use; set FLUX_URI=ssh://HOST"))
    os.environ.pop("FLUX_URI", None)  # The client names the instance, whatever a start-up file here says.
    # Nothing that is started from here may write into the stream, or keep it open.
    multiplexer = Multiplexer(os.dup(0), os.dup(STDOUT))
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(STDERR, STDOUT)

    def on_open(*request: Any) -> None:
        # A dial may have to wait for a broker, and the other channels must go on meanwhile.
        threading.Thread(target=_answer, args=(multiplexer, *request), daemon=True).start()

    try:
        multiplexer.run(on_open)
    except LwjError as error:
        return report(prog, error)
    return 0


def _answer(multiplexer: Multiplexer, number: int, topic: str, body: dict[str, Any]) -> None:
    end = None
    try:
        if topic == "dial":
            reply, end = _dial(**body)
            frame = wire.frame(wire.REPLY, 0, reply)
        else:
            frame = wire.frame(wire.REPLY, 0, _TOPICS[topic](**body))
    except LwjError as error:
        frame = wire.frame(wire.ERROR, 0, (error.errno, str(error)))
    except Exception as error:  # The client would wait for ever.
        host = os.uname().nodename
        message = f"the relay on {host} failed: {error!r}; check that both hosts have the same lwj"
        frame = wire.frame(wire.ERROR, 0, (errno.EIO, message))
    multiplexer.answer(number, frame, end)


def _dial(uri: str, is_default: bool, may_be_new: bool) -> tuple[int, socket.socket | None]:
    try:
        connection = client.dial(uri or client.default_uri(), is_default=is_default, may_be_new=may_be_new)
    except OSError as error:
        return error.errno or errno.ENOENT, None
    return 0, socket.socket(fileno=connection.detach())
