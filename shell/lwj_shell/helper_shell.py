"""One helper shell: another shell process, for which this one acts as the broker."""

from __future__ import annotations

import math
import os
from collections.abc import Callable
from typing import Any

from lwj.host import sockets
from lwj.isolated import python_command
from lwj.messages.launch import Goodbye, Hello
from lwj_shell.connection import Connection
from lwj_shell.node import NodeContext

_LISTENER_FD = 3


class HelperShell:
    is_ready = False
    has_left_nothing = False

    def __init__(
        self,
        node: NodeContext,
        number: int,
        journal: str,
        on_report: Callable[[HelperShell, Any], object],
        on_end: Callable[[HelperShell], object],
    ) -> None:
        """Raises `OSError` or `LwjError`."""
        self._on_report = on_report
        path = f"{node.configuration.runtime_dir}/sh{number}"
        with sockets.listen(path) as listener:
            peer = sockets.connect(path)
            os.unlink(path)
            handed = [(os.POSIX_SPAWN_DUP2, listener.fileno(), _LISTENER_FD)]
            node.tags.apply(node.tags.of_helper(number))
            try:
                command = python_command("lwj_shell", str(_LISTENER_FD), "helper")
                node.children.spawn_helper(command, os.environ, handed, lambda _status: None)
            finally:
                node.tags.apply(node.tags.own)
        self.connection = Connection(node.loop, peer, self._hear, lambda: on_end(self))
        self.tell = self.connection.post
        # Its tasks die when this shell does, and it has nothing else to watch over.
        alone = node.configuration._replace(silence=math.inf, restart=(), scratch=(), predecessors=())
        self.tell(alone._replace(shells=1, keeps_results=False, is_worker=False, helper_journal=journal))
        self.tell(node.inventory)

    def _hear(self, reports: list[Any]) -> None:
        for report in reports:
            if isinstance(report, Hello):
                self.is_ready = True
            elif isinstance(report, Goodbye):
                self.has_left_nothing = True
            else:
                self._on_report(self, report)
