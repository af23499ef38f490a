"""Waiting jobs that only a lost rank could have held. It never rejoins, so they would wait for ever."""

from lwj.errors import LwjError
from lwj.job import states
from lwj_broker.core.rounds import Rounds
from lwj_broker.job import bulk
from lwj_broker.job.job import Job
from lwj_broker.job.module import Jobs
from lwj_broker.job.selection import Selection


def fail_stranded(jobs: Jobs, rounds: Rounds, rank: int) -> None:
    """Call this once the scheduler has let go of the rank."""

    def judge(job: Job) -> None:
        if job.state != states.SUBMITTED or job.is_dispatched or jobs.dispatcher.is_halted:
            return
        try:
            jobs.dispatcher.check(job.fields)
        except LwjError as error:
            jobs.manager.end_unstarted(job, states.FAILED, f"since rank {rank} was lost, {error}")

    waiting = Selection().only([states.SUBMITTED]).jobs(jobs.table)
    bulk.in_slices(rounds, map(judge, waiting), lambda _count: None)
