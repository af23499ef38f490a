"""Replacing rank 0's broker on request. It dies as in a crash, and the job shell starts the next.

instance.restart    Never answered, unless it is refused: the connection ends.
"""

import errno
import os
import signal

from lwj.errors import LwjError, quoted
from lwj.messages.launch import StandBy
from lwj_broker.core.config import Config
from lwj_broker.core.lifetime import Lifetime
from lwj_broker.core.rounds import Rounds
from lwj_broker.core.router import Effect, Request, handles
from lwj_broker.launch.shell_link import ShellLink

_START_ANEW = "once its jobs have ended, use lwj stop and start it anew"


class Restart:
    def __init__(self, config: Config, rounds: Rounds, lifetime: Lifetime, shell: ShellLink) -> None:
        self._config = config
        self._rounds = rounds
        self._lifetime = lifetime
        self._shell = shell

    @handles("instance.restart", Effect.CHANGES)
    def restart(self, request: Request) -> None:
        self._check()
        request.hold()
        self._shell.tell(StandBy())
        # Between two rounds, so that no job has reached only some of its ranks.
        self._rounds.after_commit(lambda: self._rounds.call_later(0, _die))

    def _check(self) -> None:
        if not self._config.resumable:
            raise LwjError(f"an instance without --state-dir ends with its broker; {_START_ANEW}")
        if not self._config.restart:
            raise LwjError(f"only the launcher of this instance can start its ranks; {_START_ANEW}")
        for path in filter(os.path.isabs, self._config.restart):
            if not os.path.exists(path):
                cause = f"no broker could start, for {quoted(path)} is gone"
                raise LwjError(f"{cause}; install lwj there again", errno.ENOENT)
        if self._lifetime.stopping:
            raise LwjError("the instance is ending; start it anew", errno.EBUSY)
        if not self._shell.is_connected:
            raise LwjError("the job shell has died, and is being replaced; try again", errno.EAGAIN)


def _die() -> None:
    os.kill(os.getpid(), signal.SIGKILL)
