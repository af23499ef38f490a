"""`lwj update`."""

from lwj.job.fields import UPDATE_OPTIONS
from lwj.job.submitter import settings_files
from lwj_cmd import selection
from lwj_cmd.command import MANAGE, Given, command


@command(
    selection.OPERANDS,
    *UPDATE_OPTIONS,
    *selection.OPTIONS,
    section=MANAGE,
    place=3,
    examples={
        "lwj update 7 --priority 10": "Move job 7 up the queue",
        "lwj update 7 -T 4h": "Let it run for four hours in all",
        "lwj update --name sweep --mem 16G": "Give more memory to the jobs of a sweep that still wait",
    },
)
def main(given: Given) -> None:
    """Change jobs' resources, priority or walltime, or how many of their array run at once.

    Cores, memory and GPUs change only for the jobs that wait, which keep their ids and their children.
    A running job's new walltime counts from its start; 0 lifts it.
    """
    selection.call(given, "job.update", fields=given.among(UPDATE_OPTIONS), **settings_files())
