"""What MPI programs need of the shell."""
