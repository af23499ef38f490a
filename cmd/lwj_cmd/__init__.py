"""The commands. Only this layer prints and exits."""

# `lwj compat` makes links to `lwj` with these names.
COMPAT_NAMES = ("flux", "lua")
# So does `lwj slurm`.
SLURM_NAMES = ("sacct", "sacctmgr", "sbatch", "scancel", "scontrol", "sinfo", "squeue", "srun", "sshare")
