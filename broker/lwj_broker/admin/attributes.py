"""A broker's attributes: named strings, each rank's own. Those that describe the broker are read-only."""

import errno
import os

from lwj import __version__
from lwj.client import REMOTE_SCHEME, SCHEME
from lwj.errors import LwjError, nearest, quoted
from lwj_broker.core.config import Config
from lwj_broker.core.router import Request, handles
from lwj_broker.overlay.wiring import Wiring


class Attributes:
    def __init__(self, config: Config, wiring: Wiring, defaults: dict[str, str]) -> None:
        self._defaults = defaults
        host = os.uname().nodename
        facts = {
            "rank": config.rank,
            "size": config.size,
            "version": __version__,
            "hostname": host,
            "broker.pid": os.getpid(),
            "rundir": config.runtime_dir,
            "statedir": config.state_dir,
            "local-uri": config.uri,
            "remote-uri": config.uri.replace(SCHEME, REMOTE_SCHEME + host, 1),
            "parent-uri": config.parent_uri,
            "tbon.arity": wiring.topology.fanout,
            "tbon.port": wiring.remote_listener and wiring.remote_listener[0].getsockname()[1],
        }
        self._read_only = frozenset(facts)
        self.values = defaults | {name: str(value) for name, value in facts.items() if value is not None}
        for assignment in config.attributes:
            name, equals, value = assignment.partition("=")
            if not equals:
                raise LwjError(f"--setattr takes NAME=VALUE, not {quoted(assignment)}")
            self._check_writable(name)
            self.values[name] = value

    @handles("attr.get")
    def get(self, request: Request, name: str) -> dict[str, str]:
        self._check_exists(name)
        return {"value": self.values[name]}

    @handles("attr.set")
    def set(self, request: Request, name: str, value: str | None) -> None:
        """A value of None removes the attribute, or restores its default if it has one."""
        self._check_writable(name)
        value = self._defaults.get(name) if value is None else value
        if value is None:
            self._check_exists(name)
            del self.values[name]
        else:
            self.values[name] = value

    @handles("attr.list")
    def list(self, request: Request) -> dict[str, str]:
        return self.values

    def _check_exists(self, name: str) -> None:
        if name not in self.values:
            remedy = "lwj lsattr lists them"
            remedy = remedy if name in self._read_only else nearest(name, self.values, remedy)
            raise LwjError(f"no attribute {quoted(name)}; {remedy}", errno.ENOENT)

    def _check_writable(self, name: str) -> None:
        if name in self._read_only or not name:
            raise LwjError(f"the attribute {quoted(name)} is read-only; choose another name", errno.EPERM)
