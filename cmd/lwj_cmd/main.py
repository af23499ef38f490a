"""Where the installed commands start and end."""

from __future__ import annotations

import gc
import os
import sys

from lwj_cmd import ABSENT_SLURM_NAMES, COMPAT_NAMES, SLURM_NAMES

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import NoReturn

INTERRUPTED = 130
PIPE_CLOSED = 141


def main(prog: str) -> NoReturn:
    sys.unraisablehook = _on_unraisable
    gc.set_threshold(50_000)  # Imports make many objects and no garbage, so most commands never collect.
    if sys.platform != "linux":
        sys.exit(f"{prog}: lwj runs on Linux only, not on {sys.platform}; try WSL, a container or a VM")
    if "PYTHONPATH" in os.environ:
        from lwj.isolated import clean_path

        clean_path()
    for stream in (sys.stdin, sys.stdout, sys.stderr):
        if stream is None:  # It was closed, and the broker's socket must not take its number.
            os.open(os.devnull, os.O_RDWR)
    if (called := os.path.basename(sys.argv[0])) in COMPAT_NAMES + SLURM_NAMES + ABSENT_SLURM_NAMES:
        prog = called
    try:
        code = _run(prog, sys.argv[1:])
        for stream in (sys.stdout, sys.stderr):
            if stream:
                stream.flush()
    except KeyboardInterrupt:
        code = INTERRUPTED
    except BrokenPipeError:
        code = PIPE_CLOSED
    except OSError as error:
        from lwj_cmd import command, remedies

        code = command.report(prog, remedies.explain(error))
    # Tearing the interpreter down would add a tenth to a short command, and there is nothing left to save.
    os._exit(code)


def _on_unraisable(unraisable: sys.UnraisableHookArgs) -> None:
    """Each import ends with a callback, and Python would print a Ctrl-C that lands there and carry on."""
    if unraisable.exc_type is KeyboardInterrupt:
        os._exit(INTERRUPTED)
    if unraisable.exc_type is not ResourceWarning:  # PYTHONWARNINGS=error; the exit closes what is open.
        sys.__unraisablehook__(unraisable)


def _run(prog: str, argv: list[str]) -> int:
    from lwj import __version__
    from lwj.given_environ import undo_locale_coercion
    from lwj.host.signals import survive_warnings
    from lwj_cmd.commands import LWJ
    from lwj_cmd.terminal import say, warn

    survive_warnings()
    undo_locale_coercion()
    if prog in SLURM_NAMES:
        from lwj_slurm.main import run

        return run(prog, argv)
    if prog in ABSENT_SLURM_NAMES:
        warn(f"{prog}: error: lwj slurm has no {prog}; use one of {', '.join(SLURM_NAMES)}")
        return 1
    if argv == ["--version"]:
        say(f"lwj {__version__}")
        return 0
    if prog == "lwj" and argv and argv[0].startswith("--host"):
        from lwj_cmd.remote import on_host

        return on_host.run(prog, argv)
    if prog == "lwj" and argv == ["--relay"]:
        from lwj_cmd.remote import relay

        return relay.run(prog)
    if os.environ.get("FLUX_URI", "").startswith("ssh://"):
        from lwj_cmd.remote import local_commands

        if not local_commands.may_run(prog, argv):
            return 1
    if prog == "flux":
        from lwj_cmd.flux import FLUX

        return FLUX.run(prog, argv)
    member = LWJ.find(prog) or LWJ
    if prog in ("lwj", "kvs") and argv and argv[0].startswith("--state-dir"):
        from lwj_cmd import state_dir

        return state_dir.run_in(prog, argv, lambda rest: member.run(prog, rest))
    return member.run(prog, argv)
