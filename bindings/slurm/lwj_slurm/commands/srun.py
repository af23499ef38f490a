"""srun. Inside a job it runs a step. Outside, it runs a job whose script is that same srun."""

from __future__ import annotations

import os
import shlex
import signal
import sys
import time
from contextlib import ExitStack

from lwj import places
from lwj.attached import background_calls, feeder
from lwj.attached.interrupts import Detached, Interrupts
from lwj.client import Client, connect
from lwj.errors import LwjError, printable
from lwj.idset import IdSet
from lwj.job import outcome, states
from lwj.job.input_routes import EVERY_TASK, STDIN
from lwj.job.submitter import submission
from lwj.output.follower import Follower
from lwj_slurm import finding, values
from lwj_slurm.finding import Finder
from lwj_slurm.jobs import RUNNING, Job
from lwj_slurm.options import Given, Syntax, unsupported
from lwj_slurm.step_output import StepOutput
from lwj_slurm.submitting import job, step, syntax
from lwj_slurm.submitting.script import Script

TYPE_CHECKING = False
if TYPE_CHECKING:
    from lwj.client import Body

_SYNTAX = Syntax(
    "srun [OPTIONS] CMD [ARG...]",
    f"""{syntax.HONOURED} exact jobid= kill-on-bad-exit,K? label,l mpi= overlap preserve-env,E pty
    relative,r= unbuffered,u""",
    ignored=f"""{syntax.IGNORED} accel-bind= bcast? compress? cpu-bind= cpu_bind= disable-status,X
    external-launcher msg-timeout= quit-on-interrupt resv-ports? send-libs? slurmd-debug= threads,T=
    wait,W=""",
    refused=syntax.REFUSED
    | {
        "epilog= prolog= task-epilog= task-prolog=": "run it in the script",
        "het-group= multi-prog": "choose the program by SLURM_PROCID, in a script",
        "immediate,I? no-allocate,Z x11?": "leave it out",
        "test-only": "use sbatch --test-only",
    },
)
_EXEC_ERRNOS = {127: 2, 126: 13}  # By a shell's code. Slurm's tasks exit with the errno of their exec.
_LOOK_SECONDS = 5  # A job's time limit may change.


def main(argv: list[str]) -> int:
    flags, command = _SYNTAX.parse(argv)
    own = syntax.merged(flags)
    if own.get("mpi") == "list":
        print("MPI plugin types are...\n\tnone\n\topenmpi\n\tpmi2\n\tpmix")
        return 0
    if not command:
        raise LwjError("No command given to execute")
    if ":" in command[1:-1] and command[command.index(":") + 1].startswith("-"):
        raise unsupported("heterogeneous steps", "run each part with an srun of its own")
    # In an instance inside the job, the job's id would mean another job.
    is_inside = places.is_slurm_invented() and "FLUX_JOB_ID" in os.environ and "SLURM_JOB_ID" in os.environ
    inherited = _SYNTAX.from_environ(step.INHERITED if is_inside else {})
    with connect() as client:
        try:
            if is_inside or "jobid" in own:
                parent = _running_job(Finder(client), own.get("jobid") or os.environ["SLURM_JOB_ID"])
                return _run_step(client, parent, own, inherited, command)
            return _run_job(client, own, argv, command)
        except Detached as detached:
            return detached.exit_code


def _running_job(finder: Finder, text: str) -> Job:
    job_id = finding.JobId(text)
    found = finder.get(job_id.number) if job_id.indexes is None else finder.require(job_id)[0]
    if found is None or found.state != RUNNING:
        cause = f"it is {found.state}" if found else finding.INVALID_ID
        raise LwjError(f"Unable to confirm allocation for job {job_id.text}: {cause}; name one that runs")
    return found


def _run_job(client: Client, own: Given, argv: list[str], command: list[str]) -> int:
    for_the_step = ("chdir", "export", "input", "output", "error", "open-mode")
    given = Given({name: value for name, value in own.items() if name not in for_the_step})
    given |= {"job-name": own.get("job-name") or os.path.basename(command[0]), "command": " ".join(command)}
    script = Script(f"#!/bin/sh\nexec srun {shlex.join(argv)}\n")
    request = job.request(client, given, script, [], is_batch=False)
    request["input"] = [{"src": STDIN, "dst": "0"}]
    with job.in_slurms_words("Unable to allocate resources"):
        attached = _Attached(client, request, is_pty="pty" in own)
    whole = attached.follow(Given(unbuffered=""), None, may_wait="quiet" not in own)
    if whole.listing["reason"]:
        _complain(f"job {whole.id}: {whole.listing['reason']}")
    return outcome.exit_code(whole.status) if whole.listing["exit_status"] else 1


def _run_step(client: Client, parent: Job, own: Given, inherited: Given, command: list[str]) -> int:
    request = step.request(parent, own, inherited, command)
    request["input"] = _input_routes(own.get("input", "all"))
    attached = _Attached(client, request, is_pty="pty" in own, use_defaults=False)
    warning = Given(parent.options | own).read("signal", job.EarlyWarning.parse)
    if warning and not warning.is_for_script:
        timed = attached.id if "signal" in own and "time" in own else parent.id
        if timed != parent.id or _seconds_left(parent, warning) > 0:
            background_calls.start(lambda: _warn_in_time(client.uri, timed, attached.id, warning))
    ended = attached.follow(Given(inherited | own), parent, may_wait="quiet" not in own)
    return _conclude(ended)


def _input_routes(name: str) -> list[dict[str, str]]:
    if "%" in name:
        raise unsupported("a pattern in srun's --input", "open the file in the task")
    if name == "none":
        return []
    is_file = name != "all" and not name.isdecimal()
    return [{"src": name if is_file else STDIN, "dst": name if name.isdecimal() else EVERY_TASK}]


class _Attached:
    """A job or a step that has been submitted, and gets this process's input and signals."""

    def __init__(self, client: Client, request: Body, *, is_pty: bool, use_defaults: bool = True) -> None:
        if is_pty:
            from lwj.attached import raw_terminal

            request |= {"pty": True, **raw_terminal.size()}
        request["stdin"] = is_pty or feeder.has_input()
        self._client = client
        interrupts = Interrupts(client.uri)
        body = submission(request, uri=client.uri, use_defaults=use_defaults)
        self._follower = Follower(connect(client.uri), submission=body, attached=True)
        self.id = self._follower.id
        interrupts.aim_at(self.id)

    def follow(self, given: Given, parent: Job | None, *, may_wait: bool) -> Job:
        """To its end. `given` says where its output goes."""
        try:
            self._follow(StepOutput(given, lambda: self._look(parent)), may_wait=may_wait)
        except (BrokenPipeError, LwjError):
            background_calls.call(
                self._client.uri, "stdio.interrupt", {"id": self.id, "number": signal.SIGTERM}
            )
            raise
        return self._look(parent)

    def _follow(self, output: StepOutput, *, may_wait: bool) -> None:
        follower = self._follower
        while follower.job["state"] in states.WAITING and follower.step(output):
            if may_wait and follower.job["state"] in states.WAITING and follower.job.get("reason"):
                print(f"srun: job {self.id} queued: {printable(follower.job['reason'])}", file=sys.stderr)
                may_wait = False
        if follower.job["attempts"]:
            output.open()
        with ExitStack() as stack:
            if follower.job.get("pty"):
                from lwj.attached import raw_terminal

                stack.enter_context(raw_terminal.handed_to(self._client.uri, self.id))
            if follower.job["state"] not in states.ENDED and feeder.is_wanted(follower.job):
                feeder.start(self._client.uri, self.id)
            follower.run(output)

    def _look(self, parent: Job | None) -> Job:
        finder = Finder(self._client)
        found = finder.get(self.id)
        if found is None:
            raise LwjError(f"job {self.id} has been purged")
        return Job(found.listing, parent and finder.get(parent.id))


def _warn_in_time(uri: str, timed_id: int, step_id: int, warning: job.EarlyWarning) -> None:
    """`--signal` without `B:` is for the steps that run when it falls due."""
    with Client(uri) as client:
        while timed := Finder(client).get(timed_id):
            if (left := _seconds_left(timed, warning)) <= 0:
                client.call("job.notify", {"jobs": {"ids": str(step_id)}, "signal": warning.number})
                return
            time.sleep(min(left, _LOOK_SECONDS))


def _seconds_left(timed: Job, warning: job.EarlyWarning) -> float:
    if not timed.deadline:
        return float("inf")
    return timed.deadline - warning.seconds_before(timed.time_limit) - time.time()


def _conclude(ended: Job) -> int:
    listing = ended.listing
    said = [*map(outcome.without_wrecks_form, listing["errors"] or ()), listing["reason"]]
    for text in dict.fromkeys(filter(None, said)) if listing["outcome"] != outcome.CANCELLED else ():
        _complain(text.replace("-o mpi=", "--mpi="))  # To srun, -o names a file.
    statuses = listing["exit_status"]
    if not statuses or listing["state"] == states.FAILED:
        return _EXEC_ERRNOS.get(listing["exit_code"], 1)
    hosts = [host for host, tasks in zip(ended.hosts, ended.layout, strict=True) for _ in range(tasks)]
    for text, status in statuses["entries"].items():
        if status:
            tasks = IdSet.parse(text)
            where = values.show_hosts(dict.fromkeys(hosts[task] for task in tasks))
            how = f"Exited with exit code {status >> 8}" if status >> 8 else signal.strsignal(status & 0x7F)
            _complain(f"{where}: {'tasks' if len(tasks) > 1 else 'task'} {tasks}: {how}")
    return max(map(outcome.exit_code, statuses["entries"].values()))


def _complain(text: str) -> None:
    print(f"srun: error: {printable(text)}", file=sys.stderr)
