#!/bin/sh
test_description='lwj start under srun, on a private Slurm'
. "$(dirname "$0")/harness.sh"
. "$TEST_DIR/engines/common.sh"

test_have_prereq SLURM || skip_engine 'needs root and Slurm'
engine_up slurm-up SLURM_UP_PORT

test_expect_success 'srun --mpi=pmi2 makes one instance, and no task sees that it did' '
    srun --mpi=pmi2 -N 2 --gpus-per-node=2 lwj start \
        "lwj exec -n printenv SLURMD_NODENAME | sort | xargs >nodes && wreckrun -N 2 -g 2 env >tasks" &&
    test_prints "node1 node2" cat nodes &&
    test_prints 2 grep -c "^CUDA_VISIBLE_DEVICES=0,1$" tasks &&
    test_grep ! "^(SLURM_|PMI_JOBID)" tasks
'

test_expect_success 'a plain srun is refused, with the right command' '
    test_must_fail srun -N 2 lwj start touch ran 2>said &&
    test_grep "srun --mpi=pmi2 lwj start" said &&
    test ! -e ran
'

test_done
