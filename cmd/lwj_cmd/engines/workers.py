"""`python -m lwj_cmd.engines.workers ENGINE SECONDS INVITATION [FLAG...]`: `lwj join` on each node.

It is the script of a Slurm or LSF allocation that a source has asked for, and ends with its last worker.
"""

import os
import signal
import subprocess
import sys
import time

from lwj.engines import lsf, slurm_steps
from lwj.errors import LwjError
from lwj.host.allocation import ALLOCATION_END_VARIABLE
from lwj.host.signals import WARNING_SIGNALS
from lwj.isolated import python_command
from lwj_cmd.command import report

_LSF_ROUNDING_SECONDS = 60  # It tells the time that is left in whole minutes.


def launch(engine: str, seconds: int, words: list[str]) -> int:
    """The end is the engine's, or `seconds` from now if that comes first. Engines round a limit up."""
    end, environ = time.time() + seconds, dict(os.environ)
    if engine == "slurm":
        spread = slurm_steps.SlurmAllocation().spread(None, terminal=False)
        environ = slurm_steps.step_environ(environ)
    else:
        spread = lsf.spread(None)
    if spread.end:
        end = min(end, spread.end + _LSF_ROUNDING_SECONDS * (engine == "lsf"))
    environ[ALLOCATION_END_VARIABLE] = str(end)
    join = python_command("lwj_cmd", "join", *words)
    launchers = [
        subprocess.Popen([*launcher, *join], env=environ, stdin=subprocess.DEVNULL)
        for launcher in spread.launchers
    ]

    def pass_on(number: int, _frame: object) -> None:
        for launcher in launchers:
            launcher.send_signal(number)

    # The engine signals the workers itself, and they need the time to say that they leave.
    for number in (signal.SIGINT, signal.SIGTERM, *WARNING_SIGNALS):
        signal.signal(number, lambda *_: None)
    if engine == "slurm":  # It can warn a batch script alone, and each srun then signals its step.
        for number in WARNING_SIGNALS:
            signal.signal(number, pass_on)
    codes = [launcher.wait() for launcher in launchers]
    return max(code if code >= 0 else 128 - code for code in codes)


def main(engine: str, seconds: str, *words: str) -> int:
    try:
        return launch(engine, int(seconds), list(words))
    except LwjError as error:
        return report("lwj join", error)
    except FileNotFoundError as error:
        return report(
            "lwj join", LwjError(f"there is no {error.filename} on the node's PATH; load its module")
        )


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
