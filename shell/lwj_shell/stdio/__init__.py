"""Tasks' standard input and output.

    tasks -> output pipes -> collector -> spool and -O files      on rank 0
    tasks -> output pipes -> relay -> ... -> rank 0's collector   on other ranks
    client -> ... -> stdin pipes -> tasks

Each stage stops taking bytes when the next is full, so memory is bounded and only that job waits.
"""

from lwj_shell.stdio.job_stdio import JobStdio
from lwj_shell.stdio.service import ShellStdio

__all__ = ["JobStdio", "ShellStdio"]
