# shellcheck shell=sh
#
# Each other script here runs twice, on a real Slurm and under `lwj slurm`, and must print the same both times.
# Both have two nodes of 8 CPUs, 8G and 4 GPUs. Only the jobs' ids and the nodes' names differ.

. "$TEST_DIR/checks.sh"
export SBATCH_PARTITION=main

# try CMD...: run it, and print its exit code. Its complaints are worded differently.
try() {
    "$@" 2>>complaints
    echo "exit code $?"
}

# submit ARG...: set $id.
submit() { id=$(sbatch --parsable "$@"); }

# run ARG...: set $id, wait for the job, and print the exit code of that.
run() {
    id=$(sbatch --parsable --wait "$@")
    echo "exit code $?"
}

has_state() { test "$(squeue -h -t all -o %T -j "$1" | sort -u)" = "$2"; }

# await ID STATE: wait until the job, or each job of the array, has the state.
await() { wait_until eval "has_state $1 $2 || ! sleep 0.3"; }

# ending ID: what scontrol says of how the job has ended.
ending() { scontrol show job "$1" | grep -oE '\b(JobState|ExitCode|Restarts)=[^ ]*' | xargs; }

# without_remarks FILE: what the job itself has written there.
without_remarks() { grep -vE '^(srun|slurmstepd[^ ]*|lwj): ' "$1"; }

# anonymous ID: copy stdin, with a word in place of the id where - or _ follows it.
anonymous() { sed -E "s/(^|[^0-9])(0*)$1([-_])/\\1ID\\3/g"; }

# variables NAME...: a command that prints these variables, with SLURM_ before their names, on one line.
variables() {
    printf echo
    for name; do printf ' %s=${SLURM_%s-unset}' "$name" "$name"; done
}
