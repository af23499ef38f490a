"""`lwj update`."""

from lwj.job.fields import UPDATE_OPTIONS
from lwj_cmd import selection
from lwj_cmd.command import Given, command


@command(selection.OPERANDS, *UPDATE_OPTIONS, *selection.OPTIONS)
def main(given: Given) -> None:
    """Change jobs' priority or walltime, or how many of their array run at once.

    A running job's new walltime counts from its start; 0 lifts it.
    """
    selection.call(given, "job.update", fields=given.among(UPDATE_OPTIONS))
