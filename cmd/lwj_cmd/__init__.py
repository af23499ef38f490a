"""The commands. Only this layer prints and exits."""

# `lwj compat` makes links to `lwj` with these names.
COMPAT_NAMES = ("flux", "lua")
# So does `lwj slurm`.
SLURM_NAMES = ("sacct", "sacctmgr", "sbatch", "scancel", "scontrol", "sinfo", "squeue", "srun", "sshare")
# These only refuse. Otherwise a real Slurm's would run, and take an id of lwj for one of its own.
ABSENT_SLURM_NAMES = (
    "salloc",
    "sattach",
    "sbcast",
    "scrontab",
    "sdiag",
    "seff",
    "sgather",
    "sprio",
    "sreport",
    "sstat",
    "strigger",
    "sview",
)
