"""Which clients a broker serves. An older one is welcome; a newer one may mean what this broker cannot do."""

import errno
import re

from lwj import __version__, wire
from lwj.errors import LwjError, quoted
from lwj_broker.core.config import Config


def check_greeting(protocol: int, version: str, config: Config) -> None:
    if protocol <= wire.PROTOCOL and (version == __version__ or _release(version) <= _release(__version__)):
        return
    if config.restart or config.is_replaceable:
        remedy = "lwj restart hands all its jobs to a broker of the version now installed"
    else:
        remedy = "once its jobs have ended, lwj stop ends it, and you can start it anew"
    cause = f"the instance runs lwj {__version__}, which cannot serve lwj {quoted(version)}"
    raise LwjError(f"{cause}; {remedy}", errno.EPROTO)


def _release(version: str) -> list[int]:
    """`1.2.3rc1` as `[1, 2, 3]`."""
    numbers = re.match(r"[0-9]{1,9}(\.[0-9]{1,9}){0,2}", version)
    return [int(number) for number in numbers[0].split(".")] if numbers else []
