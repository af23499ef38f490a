#!/bin/sh
test_description='unmodified tools that drive Slurm, under lwj slurm; `make check-slurm-tools` runs this'
. "$(dirname "$0")/harness.sh"
test_under_lwj --size 2 --cores 4 --mem 8G --gpus 2
TOOLS=$TEST_DIR/slurm-tools

run_snakemake() {
    lwj slurm snakemake --executor slurm --jobs 4 --snakefile "$TOOLS/Snakefile" --latency-wait 30 \
        --slurm-init-seconds-before-status-checks 2 --seconds-between-status-checks 2 "$@"
}

test_expect_success 'submitit runs functions, arrays and tasks on two nodes, and requeues from a checkpoint' '
    lwj slurm python "$TOOLS/with_submitit.py" >out &&
    lines slurm 1024 "[1, 4, 9]" True "resumed at epoch 2" \
        "[(0, 0, 0, 4), (1, 1, 0, 4), (2, 0, 1, 4), (3, 1, 1, 4)]" COMPLETED | test_cmp - out
'

test_expect_success 'Snakemake runs a workflow, and learns of a failure through squeue' '
    run_snakemake &&
    test_prints "$(lines "4 on 2 CPUs" "9 on 2 CPUs" "GPU 0")" cat total &&
    test_must_fail run_snakemake --slurm-status-command squeue never 2>err &&
    test_grep "SLURM status is: .FAILED" err
'

test_expect_success 'dask-jobqueue computes on two workers, and cancels them' '
    test_prints "$(lines 332833500 2)" lwj slurm python "$TOOLS/with_dask.py" &&
    wait_until test_prints "" lwj slurm squeue -h &&
    test_prints "$(lines "dask-worker|lab" "dask-worker|lab")" lwj slurm sacct -nXP --name dask-worker -o JobName,Account
'

test_done
