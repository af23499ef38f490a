"""The commands' side of Slurm, LSF and Kubernetes: at the submitter, and on the nodes."""
