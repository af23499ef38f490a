"""Running lwj on another host, through the system's ssh and the user's own configuration.

This does no I/O, so that blocking and asynchronous callers can share it:

    remote = RemoteCommand(host, ["jobs"])
    start remote.argv, and give its stdout to remote.feed until that returns the command's first bytes
    if stdout ends before that, raise remote.failure(ssh's exit code, its stderr)
"""

import errno
import os
import re
import shlex
import sys
from collections.abc import Sequence

from lwj import __version__
from lwj.errors import LwjError, printable, quoted

SSH_FAILED = 255
NOT_FOUND = 127
# For a connection that carries lwj's own messages. It needs none of the user's forwardings, and must notice
# when the other host has gone.
CHANNEL_OPTIONS = ("-T", "-a", "-x", "-oClearAllForwardings=yes", "-oServerAliveInterval=15")

# ssh may put the name into a ProxyCommand, so it holds nothing that a shell would act on.
_HOST = re.compile(r"((?:\w[\w.@+-]*@)?)(?:(\w[\w.+-]*)|\[(\w*:[\w:.%]+)\])(?::(\d{1,5}))?", re.ASCII)
# A login shell may print anything as it starts. These bytes say that it has finished, and which lwj follows.
_MARK = re.compile(rb"\0lwj ([!-~]+)\0")
_SCRIPT = """\
found=
for lwj in lwj {own} "$HOME/.local/bin/lwj"; do
    says=$("$lwj" --version 2>/dev/null </dev/null) || continue
    if [ "$says" = "lwj {version}" ]; then found=$lwj version=$says; break; fi
    [ -n "$found" ] || found=$lwj version=$says
done
[ -n "$found" ] || exit {not_found}
printf "\\000%s\\000" "$version"
{any_version} || [ "$version" = "lwj {version}" ] || exit 1
exec "$found" {words}"""


class RemoteCommand:
    """One run of `lwj WORDS...` on `host`, which is `[USER@]NAME[:PORT]`. `options` are for ssh.

    lwj is looked for on the PATH there, at this installation's own path, and in ~/.local/bin. One of this
    version is preferred, and unless `any_version` is set, no other is run.
    """

    def __init__(
        self,
        host: str,
        words: Sequence[str],
        *,
        options: Sequence[str] = CHANNEL_OPTIONS,
        any_version: bool = False,
    ) -> None:
        script = _SCRIPT.format(
            own=shlex.quote(_own_path()),
            version=__version__,
            not_found=NOT_FOUND,
            any_version="true" if any_version else "false",
            words=shlex.join(words),
        )
        self.host = host
        self.argv = ["ssh", *options, *destination(host), _for_any_shell(script)]
        self.version: str | None = None  # Of the lwj there, once that has been found.
        self.banner = b""  # What the login shell has printed.
        self._any_version = any_version

    def feed(self, data: bytes) -> bytes | None:
        """Take bytes of stdout. Returns None until lwj has started, and then what is left of them."""
        self.banner += data
        if not (mark := _MARK.search(self.banner)):
            return None
        self.version = mark[1].decode()
        self.banner, rest = self.banner[: mark.start()], self.banner[mark.end() :]
        return rest if self._any_version or self.version == __version__ else None

    def mismatch(self) -> str | None:
        """What to tell the user if the lwj there is of another version."""
        if self.version in (None, __version__):
            return None
        return f"{self.host} has lwj {self.version}, and this is {__version__}; install the same on both"

    def failure(self, exit_code: int, stderr: bytes = b"") -> LwjError:
        """Why ssh has ended. Leave out `stderr` if the user has seen it."""
        host, said = self.host, _last_line(stderr)
        if mismatch := self.mismatch():
            return LwjError(mismatch, errno.EPROTO)
        if exit_code == SSH_FAILED or exit_code < 0:
            cause = f"the connection to {host} was lost" if self.version else f"ssh cannot log in to {host}"
            return LwjError(f"{cause}{said}; check that ssh {host} works", errno.EHOSTUNREACH)
        if exit_code == NOT_FOUND and not self.version:
            cause = f"{host} has no lwj at {printable(_own_path())} or on its non-interactive PATH"
            remedy = f"install lwj {__version__} there, or link it into ~/.local/bin"
            return LwjError(f"{cause}; {remedy}", errno.ENOPKG)
        if self.version:
            cause = f"lwj on {host} exited with code {exit_code}{said}"
            return LwjError(f"{cause}; try lwj --host {host} doctor", errno.EIO)
        cause = f"the login shell on {host} exited with code {exit_code}{said or _last_line(self.banner)}"
        return LwjError(f"{cause}; check that ssh {host} true works", errno.EIO)


def destination(host: str) -> list[str]:
    """The words that name `host` to ssh. Raises `LwjError` if it is no host's name."""
    if not (parts := _HOST.fullmatch(host)):
        cause = "starts with -" if host.startswith("-") else "is no host name"
        raise LwjError(f"{quoted(host)} {cause}; give [USER@]HOST[:PORT], or a name from ~/.ssh/config")
    user, name, address, port = parts.groups()
    return [*(["-p", port] if port else []), "--", user + (name or address)]


def not_startable(error: OSError) -> LwjError:
    """For the error that starting `RemoteCommand.argv` has raised."""
    if error.errno == errno.E2BIG:
        return LwjError("the command line is too long for ssh; put it in a script there", errno.E2BIG)
    return LwjError(f"cannot run ssh: {error.strerror}; install OpenSSH's client", errno.ENOEXEC)


def _own_path() -> str:
    return os.path.join(os.path.dirname(sys.executable), "lwj")


def _for_any_shell(script: str) -> str:
    """A line that has sh run `script`, whether the login shell is sh, csh or fish.

    Within single quotes those differ only on quotes, backslashes, `!` and newlines. So these travel as octal
    escapes, and so does whatever a locale could change.
    """
    escaped = re.sub(rb"[^ -~]|['\\!]", lambda byte: b"\\0%03o" % ord(byte[0]), os.fsencode(script))
    return f"""exec /bin/sh -c 'eval "$(printf %b "$0")"' '{escaped.decode()}'"""


def _last_line(output: bytes) -> str:
    line = output.decode(errors="replace").strip().rpartition("\n")[2]
    return f" ({printable(line.removeprefix('ssh: ').rstrip('.'))})" if line else ""
