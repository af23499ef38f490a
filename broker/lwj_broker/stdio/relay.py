"""Passing other ranks' output to rank 0's shell, which spools it, and closing it at the job's end."""

from lwj.job import states
from lwj.messages.launch import Hello
from lwj.messages.stdio import CloseOutput, Output, OutputTaken
from lwj_broker.job.feed import Changes
from lwj_broker.job.model import Phase
from lwj_broker.job.table import JobTable
from lwj_broker.launch.launcher import Launcher, hears


class OutputRelay:
    def __init__(self, table: JobTable, launcher: Launcher) -> None:
        self._active = table.active
        self._launcher = launcher
        self._relayed: set[int] = set()

    def hear(self, changes: Changes) -> None:
        for job, _, phase in changes.transitions:
            result = job.attempt.result if phase >= Phase.CLEANUP else None
            # A job that failed may have been lost with an earlier broker, which relayed its output.
            if result and (
                job.id in self._relayed or len(job.attempt.allocation) > 1 or result.state == states.FAILED
            ):
                self._relayed.discard(job.id)
                self._launcher.order([0], CloseOutput(job.id))

    @hears(Hello)
    def _inherit(self, hello: Hello) -> None:
        """An earlier broker may have relayed all the output that these jobs will ever write."""
        if hello.rank:
            self._relayed.update(job for job, _ in hello.attempts if job in self._active)

    @hears(Output)
    def _pass_down(self, output: Output) -> None:
        job = self._active.get(output.job)
        if job and job.attempt.number == output.attempt:
            self._relayed.add(job.id)
            self._launcher.order([0], output)
        else:  # From a rank that was given up for lost.
            serials = {piece.rank: piece.serial for piece in output.pieces}
            self._pass_back(OutputTaken(output.job, output.attempt, serials))

    @hears(OutputTaken)
    def _pass_back(self, answer: OutputTaken) -> None:
        self._launcher.order(answer.serials, answer)
