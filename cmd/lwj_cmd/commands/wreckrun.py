"""`wreckrun`: run a job, attached."""

from __future__ import annotations

import os

from lwj.attached import background_calls, feeder
from lwj.attached.interrupts import Detached, Interrupts
from lwj.client import connect, locate
from lwj.errors import LwjError, quoted
from lwj.job import states, typos
from lwj.job.fields import JOB_OPTIONS, REQUEST_FIELDS, RUN_OPTIONS
from lwj.job.submitter import SKIP_ENV, build_request, submission
from lwj.kinds import Choice, Text
from lwj.options import Option
from lwj_cmd.command import COMPATIBILITY, DRY_RUN, command
from lwj_cmd.terminal import STDERR, say, warn

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from lwj.output.follower import Follower
    from lwj_cmd.attached.session import AttachedSession
    from lwj_cmd.command import Given

_SIGPIPE = 13
_ID_FD = "FLUX_WRECKRUN_JOBID_FD"
_AWAITABLE = Choice(*states.WAITING, *states.STARTED, states.COMPLETE, metavar="STATE")

VERBOSE = Option("verbose", "show each change of state", letter="v")
DETACH = Option("detach", "print the job's id and return; lwj attach takes it up", letter="d")
OPTIONS = (
    *JOB_OPTIONS,
    *RUN_OPTIONS,
    SKIP_ENV,
    DRY_RUN,
    VERBOSE,
    DETACH,
    Option("wait_until", "show no output, and return when the job reaches STATE", _AWAITABLE, letter="w"),
    Option("pre_launch_hook", "run this Lua on the job's record, then launch", Text("CODE"), letter="P"),
)


@command(
    "CMD...",
    *OPTIONS,
    section=COMPATIBILITY,
    place=1,
    examples={
        "wreckrun -n 2 -g 4 python train.py": "Run two tasks with four GPUs each",
        "wreckrun -N 2 -t 4 -l hostname": "Run four tasks on each of two nodes",
    },
)
def main(given: Given) -> int:
    """Run a job as lwj run does, but with wreck's options.

    Standard input is copied to every task. SIGINT (Ctrl-C) and SIGTERM are passed on, and SIGKILL
    follows; a second one within a second detaches. If the terminal hangs up, the job runs on.
    """
    return run(given, build_request(given, given.operands))


def run(given: Given, request: dict[str, Any], *, as_wreck: bool = False) -> int:
    """With `as_wreck`, an interrupt kills at once, only -l labels output, and the tasks decide the code."""
    request = _completed(given, request)
    if not as_wreck:
        typos.check(request)
    id_fd = _id_descriptor()
    client = connect()
    if given.get(DRY_RUN.name):
        from lwj_cmd.dry_run import show_plan

        return show_plan(client, request)
    # This loads while the broker takes the connection, and the session while the job starts.
    from lwj.output.follower import Follower

    stays = not (given["detach"] or "wait_until" in given)
    interrupts = Interrupts(client.uri, kill_at_once=as_wreck)
    try:
        body = submission(request, reserve="pre_launch_hook" in given)
        follower = Follower(client, submission=body, output=stays, attached=stays)
        interrupts.aim_at(follower.id)
        from lwj_cmd.attached.session import AttachedSession

        label = bool(given["label_io"] if as_wreck else follower.job.get(REQUEST_FIELDS["label_io"].key))
        session = AttachedSession(given.prog, follower, label=label, verbose=bool(given["verbose"]))
        _announce(given, follower, session, id_fd)
        if "pre_launch_hook" in given and not _launch_after_hook(given, client.uri, follower.id):
            session.follow()
            return session.conclude()
        if stays:
            return _stay(session, client.uri, follower.id, as_wreck=as_wreck)
        return _wait(session, follower, given["wait_until"]) if "wait_until" in given else 0
    except Detached as detached:
        warn(f"{given.prog}: detaching; the job may still be running")
        interrupts.await_delivery()
        return detached.exit_code


def _completed(given: Given, request: dict[str, Any]) -> dict[str, Any]:
    # The descriptor is this process's own: a wreckrun inside the job must not write to that number.
    request.get("environ", {}).pop(_ID_FD, None)
    if "pre_launch_hook" in given:
        request["immediate"] = True
    if given.get("wait_until") in (states.COMPLETING, states.COMPLETE):
        return request  # Nobody will be there to end its input.
    if given["detach"] or "wait_until" in given or given["pty"] or feeder.has_input():
        request["stdin"] = True
        if not locate()[0]:
            feeder.refuse_as_output(request)
    if given["pty"]:
        from lwj.attached import raw_terminal

        request |= raw_terminal.size()
        if locate()[0] and request.get("environ", {}).get("TERM", "dumb") == "dumb":
            # The relay has no terminal, and ours is not named to it.
            request["environ"] = request.get("environ", {}) | {"TERM": "xterm"}
    return request


def _id_descriptor() -> int | None:
    text = os.environ.get(_ID_FD)
    if not text:
        return None
    try:
        os.fstat(int(text))
    except (OSError, ValueError, OverflowError):
        raise LwjError(f"{_ID_FD} is {quoted(text)}, which is no open descriptor; unset it") from None
    return int(text)


def _announce(given: Given, follower: Follower, session: AttachedSession, id_fd: int | None) -> None:
    if id_fd is not None:
        say(follower.id, id_fd)
        if id_fd > STDERR:
            os.close(id_fd)
    if given["detach"]:
        say(follower.id)
    session.show_submission()


def _launch_after_hook(given: Given, uri: str, job_id: int) -> bool:
    from lwj_lua.prelaunch import run_hook

    failure = None
    try:
        run_hook(uri, job_id, given["pre_launch_hook"], OPTIONS, given.argv)
    except LwjError as error:
        failure = str(error)
    with connect(uri) as client:
        client.call("stdio.launch", {"id": job_id, "error": failure}, repeatable=True)
    return failure is None


def _stay(session: AttachedSession, uri: str, job_id: int, *, as_wreck: bool) -> int:
    try:
        session.converse(uri)
    except BrokenPipeError:
        # As if typed here: `wreckrun yes | head` must not leave `yes` running for ever.
        background_calls.call(uri, "stdio.interrupt", {"id": job_id, "number": _SIGPIPE})
        raise
    return session.conclude(as_wreck=as_wreck)


def _wait(session: AttachedSession, follower: Follower, state: str) -> int:
    from lwj_cmd.attached.session import has_reached

    if state != states.RESERVED:
        session.follow(until=lambda job: has_reached(job, state))
    if follower.job["state"] in (states.FAILED, states.CANCELLED):
        return session.conclude()
    return 0
