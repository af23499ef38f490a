"""`lwj --host HOST COMMAND`: running a command there, with this one's input, terminal and exit code."""

import os
import signal
import subprocess
from typing import NoReturn

from lwj.client import REMOTE_SCHEME, ssh
from lwj.errors import LwjError
from lwj_cmd.command import report
from lwj_cmd.commands import LWJ
from lwj_cmd.terminal import STDERR, STDOUT, warn, write

OPTION = "--host"
_CHUNK = 1 << 16


class _Interrupted(BaseException):
    """Its argument is the signal's number."""


def run(prog: str, argv: list[str]) -> int:
    """`argv` starts with the option."""
    option, equals, host = argv[0].partition("=")
    host, *words = [host, *argv[1:]] if equals else argv[1:] or [""]
    has_terminal = _has_terminal()
    try:
        if option != OPTION or not host or not words:
            raise LwjError(f"usage: {prog} {OPTION} HOST COMMAND...")
        if words[0] == "web":
            return _serve_page(prog, host, words)
        if words[0].startswith("--state-dir") and "web" in words[1:3]:
            uri = f"$({prog} {OPTION} {host} --state-dir DIR getattr remote-uri)"
            raise LwjError(f"the page would be served on {host}; run FLUX_URI={uri} {prog} web")
        # At its usual level, ssh ends each session that had a terminal with "Connection closed".
        options = ("-t", "-oLogLevel=ERROR") if has_terminal else ("-T",)
        remote = ssh.RemoteCommand(host, words, options=options, any_version=True)
        process = _start(remote)
    except LwjError as error:
        return report(prog, error)
    try:
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            if signal.getsignal(number) != signal.SIG_IGN:
                signal.signal(number, _interrupt)
        _pass_output(prog, remote, process, "\r" if has_terminal else "")
        code = process.wait()
    except _Interrupted as interrupted:
        if remote.version:
            warn(f"{prog}: disconnecting from {host}; a job there may still be running")
        return 128 + int(interrupted.args[0])
    finally:
        process.terminate()
        process.wait()
    if remote.version is None:
        report(prog, remote.failure(code))
        code = code or 1
    return code if code >= 0 else 128 - code


def _serve_page(prog: str, host: str, words: list[str]) -> int:
    """The browser is on this host, so the server must be too."""
    os.environ["FLUX_URI"] = f"{REMOTE_SCHEME}{host}"
    return LWJ.run(prog, words)


def _has_terminal() -> bool:
    """A terminal there would merge stderr into stdout and change the line ends, so all three must be one."""
    try:
        return os.isatty(STDOUT) and os.isatty(STDERR) and os.tcgetpgrp(0) == os.getpgrp()
    except OSError:
        return False


def _start(remote: ssh.RemoteCommand) -> subprocess.Popen[bytes]:
    try:
        return subprocess.Popen(remote.argv, stdout=subprocess.PIPE)
    except OSError as error:
        raise ssh.not_startable(error) from None


def _interrupt(number: int, _frame: object) -> NoReturn:
    raise _Interrupted(number)


def _pass_output(prog: str, remote: ssh.RemoteCommand, process: subprocess.Popen[bytes], end: str) -> None:
    """What the login shell prints goes to stderr, so that scripts read only the command's output."""
    assert process.stdout
    fd, first = process.stdout.fileno(), None
    while first is None:
        if not (data := os.read(fd, _CHUNK)):
            return
        first = remote.feed(data)
    write(remote.banner, STDERR)
    if mismatch := remote.mismatch():
        warn(f"{prog}: warning: {mismatch}{end}")
    write(first)
    while data := os.read(fd, _CHUNK):
        write(data)
