"""The process that sends one notification: `notifier RECEIPT URI`, with the order on its stdin.

It prints what went wrong, if anything, and notes that in the file RECEIPT, which it keeps locked. It outlives
a broker that dies. The next broker's notifier then finds the receipt, and sends nothing again.
"""

import fcntl
import json
import logging
import os
import re
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from lwj import extras, limits, wire
from lwj.errors import LwjError, printable
from lwj.job import outcome, params
from lwj.units import format_duration

_LONGEST_CAUSE = 300


def message(summary: dict[str, Any]) -> tuple[str, str]:
    """A title and a body, for people."""
    jobs = f"{'jobs' if summary['total'] > 1 else 'job'} {summary['ids']}"
    subject = f"{printable(summary['name'])} ({jobs})" if summary["name"] else jobs
    counts = ", ".join(f"{count} {name}" for name, count in summary["counts"].items())
    lines = [f"{counts} of {summary['total']}, after {format_duration(summary['time'])}"]
    if failure := summary["first_failure"]:
        which = f" ({params.label(failure['params'])})" if failure["params"] else ""
        lines.append(printable(f"first failure: job {failure['id']}{which}: {failure['reason']}"))
    return f"lwj: {subject} {'ended' if summary['event'] == 'end' else 'had a failure'}", "\n".join(lines)


def _tell_services(urls: list[str], summary: dict[str, Any]) -> Iterator[str]:
    with extras.needed("notify"):
        import apprise

    title, body = message(summary)
    is_good = summary["counts"].keys() == {outcome.SUCCEEDED}
    kind = apprise.NotifyType.SUCCESS if is_good else apprise.NotifyType.FAILURE
    for url in urls:
        capture = apprise.LogCapture(level=logging.WARNING, fmt="%(message)s")  # type: ignore[no-untyped-call]
        with capture as log:
            service = apprise.Apprise(url)
            is_sent = service.notify(body, title, notify_type=kind, body_format=apprise.NotifyFormat.TEXT)
            said = log.getvalue().partition("\n")[0]
        if not is_sent:
            scheme, _, secret = url.partition("://")
            yield _with_cause(f"could not notify {scheme}://...", _without(secret, said))


def _without(secret: str, text: str) -> str:
    """Any part of a URL may be its secret."""
    for part in sorted(re.findall(r"[^/:@?&=#,]{3,}", secret), key=len, reverse=True):
        text = text.replace(part, "...")
    return text


def _run_command(order: dict[str, Any]) -> Iterator[str]:
    # Files, not pipes: what the command leaves in the background must not be waited for.
    with tempfile.TemporaryFile() as stdin, tempfile.TemporaryFile() as stderr:
        stdin.write(json.dumps(order["summary"]).encode() + b"\n")
        stdin.seek(0)
        command = subprocess.Popen(
            ["/bin/sh", "-c", order["command"]],
            stdin=stdin,
            stdout=subprocess.DEVNULL,
            stderr=stderr,
            cwd=order["cwd"],
            umask=order["umask"],
            start_new_session=True,
        )
        try:
            code = command.wait(limits.NOTIFY_SECONDS)
        except subprocess.TimeoutExpired:
            os.killpg(command.pid, signal.SIGKILL)
            command.wait()
            yield f"--notify-cmd was killed after {format_duration(limits.NOTIFY_SECONDS)}"
            return
        if code:
            stderr.seek(max(stderr.seek(0, os.SEEK_END) - _LONGEST_CAUSE, 0))
            last_line = stderr.read().decode(errors="replace").strip().rpartition("\n")[2]
            ending = f"exit code {code}" if code > 0 else f"signal {-code}"
            yield _with_cause(f"--notify-cmd ended with {ending}", last_line)


def _with_cause(failure: str, cause: str) -> str:
    return f"{failure}: {printable(cause[:_LONGEST_CAUSE])}" if cause else failure


def _send(order: dict[str, Any]) -> Iterator[str]:
    try:
        yield from _tell_services(order["urls"], order["summary"]) if order["urls"] else ()
    except LwjError as error:
        yield str(error)
    try:
        yield from _run_command(order) if order["command"] else ()
    except OSError as error:
        yield f"--notify-cmd could not start: {error}"


def main(receipt_path: str, uri: str) -> None:
    order = wire.unpack(sys.stdin.buffer.read())
    if order["environ"] is not None:  # The submitter's proxies and PATH apply.
        os.environ.clear()
        os.environ.update(order["environ"])
    os.environ["FLUX_URI"] = uri
    with open(receipt_path, "a+") as receipt:
        with suppress(OSError):  # Some file systems have no locks.
            fcntl.flock(receipt, fcntl.LOCK_EX)
        receipt.seek(0)
        if not (errors := receipt.read()):
            errors = "; ".join(_send(order)) + "\n"
            receipt.write(errors)
    sys.stdout.write(errors.strip())


if __name__ == "__main__":
    main(*sys.argv[1:])
