"""The stdio service, put together, and its part in each job's end."""

import os
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from lwj.job import states
from lwj.messages.launch import Hello
from lwj.messages.stdio import CloseOutput, Output, OutputTaken
from lwj.output import spool
from lwj_broker.core.rounds import Rounds
from lwj_broker.core.router import Router
from lwj_broker.job.job import Job
from lwj_broker.job.module import Jobs
from lwj_broker.launch.launcher import Launcher
from lwj_broker.stdio import kvs_copies
from lwj_broker.stdio.attached import Attached
from lwj_broker.stdio.checks import check_streams
from lwj_broker.stdio.feeding import Feeding
from lwj_broker.stdio.following import Following


class StdioService:
    def __init__(
        self,
        state_dir: str,
        router: Router,
        rounds: Rounds,
        launcher: Launcher,
        jobs: Jobs,
        commit: Callable[[list[Any]], object],
    ) -> None:
        """`commit` applies operations to the KVS."""
        self._folder = spool.folder_in(state_dir)
        os.makedirs(self._folder, 0o700, exist_ok=True)
        self._launcher = launcher
        self._jobs = jobs
        self._commit = commit
        self._relayed: set[int] = set()
        self._following = Following(self._folder, rounds, launcher, jobs)
        router.add(self._following, Feeding(launcher, jobs), Attached(launcher, jobs))
        launcher.listen(Hello, self._inherit)
        launcher.listen(Output, self._pass_down)
        launcher.listen(OutputTaken, self._pass_back)
        jobs.ingest.checks.append(check_streams)
        jobs.progress.on_outcome.append(self._outcome_is_known)
        jobs.manager.on_end.append(self._ended)
        jobs.manager.on_purge.append(self._purged)

    def _inherit(self, hello: Hello) -> None:
        """An earlier broker may have relayed all the output that these jobs will ever write."""
        if hello.rank:
            self._relayed.update(job for job, _ in hello.attempts if job in self._jobs.table.dispatched)

    def _pass_down(self, output: Output) -> None:
        job = self._jobs.table.dispatched.get(output.job)
        if job and job.attempt == output.attempt:
            self._relayed.add(job.id)
            self._launcher.order([0], output)
        else:  # From a rank that was given up for lost.
            serials = {piece.rank: piece.serial for piece in output.pieces}
            self._pass_back(OutputTaken(output.job, output.attempt, serials))

    def _pass_back(self, answer: OutputTaken) -> None:
        self._launcher.order(answer.serials, answer)

    def _close_output(self, job: Job) -> None:
        """A job that failed may have been lost with an earlier broker, which relayed its output."""
        if job.id in self._relayed or len(job.allocation) > 1 or job.state == states.FAILED:
            self._relayed.discard(job.id)
            self._launcher.order([0], CloseOutput(job.id))

    def _outcome_is_known(self, job: Job, outcome: dict[str, Any]) -> None:
        if not kvs_copies.are_wanted(job):  # Those are made at the end, and wreckrun's caller may read them.
            self._close_output(job)
            self._following.finish_before_epilog(job, outcome)

    def _ended(self, job: Job) -> None:
        self._close_output(job)
        if kvs_copies.are_wanted(job) and (
            errors := kvs_copies.store(job, spool.path_of(self._folder, job.id), self._commit)
        ):
            job.own["errors"] = [*job.get("errors", ()), *errors]
            self._jobs.table.save(job)
        self._following.finish(job)

    def _purged(self, job: Job) -> None:
        # Not after the commit: on a full disk, this may be what makes room for it.
        with suppress(OSError):
            spool.remove(spool.path_of(self._folder, job.id))
