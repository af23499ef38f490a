"""From the options of sbatch and srun to a request."""
