"""A worker's note of its latest shell, whose tasks must be killed if it dies while rank 0 is out of reach.

Otherwise they would run beside their retries, or keep their GPUs after the worker has left.
"""

import os
from contextlib import suppress
from pathlib import Path

from lwj import wire
from lwj.host.processes import is_alive
from lwj.messages.launch import Configure, ShellId
from lwj.messages.packing import frames_of
from lwj_broker.core.config import Config
from lwj_broker.launch import shell_process


class LastShell:
    def __init__(self, config: Config) -> None:
        self._config = config
        self._file = Path(config.runtime_dir, "last-shell")

    def note(self, shell: ShellId) -> None:
        draft = self._file.with_suffix(".new")
        with suppress(OSError):  # A full disk is no reason to refuse jobs.
            draft.write_bytes(wire.pack(shell))
            draft.rename(self._file)

    def forget(self) -> None:
        with suppress(OSError):
            self._file.unlink()

    def read(self) -> ShellId | None:
        with suppress(OSError, ValueError):  # A reboot may leave the file empty.
            return ShellId(*wire.unpack(self._file.read_bytes()))
        return None

    def clear_up_if_dead(self) -> None:
        """Returns once a shell that is started for that alone has killed what the last one left."""
        last, config = self.read(), self._config
        if last is None or any(is_alive(each.pid) for each in last.with_retired()):
            return
        folders = config.state_dir, config.runtime_dir, config.journal_dir
        order = Configure(
            last.rank, config.uri, *folders, broker_pid=os.getpid(), predecessors=last.with_retired()
        )
        with suppress(OSError):
            shell = shell_process.start(config.runtime_dir)
            try:
                shell.connection.setblocking(True)
                shell.connection.sendall(frames_of([order]))
                if shell.connection.recv(1):  # Its `Hello`.
                    self.forget()
            finally:
                shell_process.dispose_of(shell).connection.close()
