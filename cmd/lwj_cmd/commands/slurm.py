"""`lwj slurm`. Its commands are links to `lwj`, as those of `lwj compat` are, and lead to `lwj_slurm`."""

import os

from lwj import places
from lwj.client import connect
from lwj.host.slurm_front import FOLDER_PREFIX
from lwj_cmd import ABSENT_SLURM_NAMES, SLURM_NAMES
from lwj_cmd.command import COMPATIBILITY, Given, command
from lwj_cmd.commands.compat import put_links_on_path
from lwj_cmd.programs import become


@command(
    "CMD...",
    section=COMPATIBILITY,
    place=4,
    examples={
        "lwj slurm sbatch job.sh": "Submit a script that has #SBATCH lines",
        "lwj slurm snakemake --executor slurm -j 8": "Run a tool that drives Slurm",
        "lwj slurm bash": "Open a shell in which sbatch and squeue work",
    },
)
def main(given: Given) -> int:
    """Run CMD with lwj's own sbatch, srun, squeue and so on first on PATH, backed by this instance.

    The others are sacct, scancel, sinfo and scontrol. Each takes --help.
    """
    put_links_on_path(FOLDER_PREFIX, SLURM_NAMES + ABSENT_SLURM_NAMES)
    if places.allocation() and not os.environ.get("FLUX_URI"):
        # The allocation's variables decide which instance is the default, and some tools delete them.
        with connect() as client:
            os.environ["FLUX_URI"] = client.uri
    return become(given.prog, given.operands)
