"""What lwj reads from /proc, as Linux 3.10 words it."""

import io
import os

from lwj.job import submitter
from lwj_shell.tracking import memory, processes

STATUS = b"Name:\tpython\nState:\tR (running)\nVmSize:\t  900 kB\nVmRSS:\t  300 kB\n"


def test_a_private_umask_is_not_lost(monkeypatch):
    monkeypatch.setattr(submitter, "open", lambda *_, **__: io.BytesIO(STATUS), raising=False)
    before = os.umask(0o027)
    try:
        assert submitter._umask() == 0o027
    finally:
        assert os.umask(before) == 0o027


def test_memory_is_still_counted(monkeypatch):
    monkeypatch.setattr(processes, "read", lambda _pid, name: STATUS if name == "status" else b"")
    assert memory._resident(1) == memory._proportional(1) == 300 << 10
