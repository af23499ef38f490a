"""The shell's one `ShellStdio`: it opens each job's streams and obeys the orders about them."""

from collections.abc import Callable, Mapping
from typing import Any

from lwj.messages.stdio import CloseOutput, Follow, Input, InputTaken, Output, OutputTaken, Resize, Unfollow
from lwj.output import spool
from lwj_shell.loop import Loop
from lwj_shell.stdio.collector import Collectors, LocalTarget
from lwj_shell.stdio.job_stdio import JobStdio, RankStdio
from lwj_shell.stdio.output_pipes import Target
from lwj_shell.stdio.relay import OutputRelay


class ShellStdio(RankStdio):
    ORDERS = (Follow, Unfollow, Output, OutputTaken, CloseOutput, Input, Resize)

    def __init__(self, loop: Loop, rank: int, state_dir: str, report: Callable[[Any], object]) -> None:
        super().__init__(loop, rank, report)
        self._collectors = Collectors(loop, spool.folder_in(state_dir), report)
        self._is_cut_off = False

    @property
    def collecting(self) -> tuple[tuple[int, int], ...]:
        """Each (job, attempt) whose output this shell has begun to spool."""
        return self._collectors.attempts

    def open(self, job_id: int, attempt: int, job: Mapping[str, Any], tasks: range) -> JobStdio:
        """Prepare for a job's `tasks` on this rank."""
        target: Target
        if self.rank == 0:
            target = LocalTarget(self._collectors, job_id, attempt, job, tasks)
        else:
            target = OutputRelay(self.loop, self.report, self.rank, job_id, attempt, job, tasks)
            target.is_cut_off = self._is_cut_off
        streams = JobStdio(self, job_id, attempt, job, tasks, target)
        self.jobs[job_id] = streams
        self.pump.watch(streams.output_pipes, at_once=job_id in self._collectors.readers_by_job)
        return streams

    def note_outage(self, is_on: bool) -> None:
        """On a worker: rank 0 has gone out of reach, or is back."""
        self._is_cut_off = is_on
        for streams in self.jobs.values():
            if isinstance(streams.target, OutputRelay):
                streams.target.note_outage(is_on)

    def follows(self, job_id: int) -> list[Follow]:
        """The orders that would give another shell this job's readers."""
        readers = self._collectors.readers_by_job.get(job_id)
        return [Follow(job_id, name, *place) for name, place in readers.readers.items()] if readers else []

    def obey(self, order: Any) -> None:
        streams = self.jobs.get(order.job)
        match order:
            case Follow():
                self._collectors.follow(order)
                if streams:
                    self.pump.watch(streams.output_pipes, at_once=True)
            case Unfollow():
                self._collectors.unfollow(order)
            case Output():
                self._collectors.take(order)
            case CloseOutput():
                self._collectors.close(order.job, order.note)
            case OutputTaken() if streams and isinstance(streams.target, OutputRelay):
                streams.target.taken(order)
            case Input() if streams and streams.stdin_pipes:
                streams.stdin_pipes.take(order)
            case Input():
                self.report(InputTaken(order.job, self.rank, order.writer, order.serial, False, True))
            case Resize() if streams:
                streams.resize(order.rows, order.columns)
