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
    test_grep ! "^(SLURM_(NTASKS|PROCID|STEP|JOBID|NODELIST)|PMI_JOBID)" tasks &&
    test_prints 2 grep -c "^SLURM_JOB_ID=[0-9]" tasks && test_grep "^SLURMD_NODENAME=node2" tasks
'

# finds_the_same OPTIONS...: as --on slurm, in an allocation with these options. The table is left in `found`.
finds_the_same() {
    salloc --quiet "$@" sh -c "lwj start --on slurm lwj resources >expected &&
        srun --mpi=pmi2 lwj start lwj resources >inside" &&
        srun --quiet --mpi=pmi2 "$@" lwj start lwj resources >found &&
        sed -i -E "s/slurm-[0-9]+/slurm-N/" expected inside found &&
        test_cmp expected inside &&
        test_cmp expected found
}

test_expect_success 'several tasks on a node make one rank, which has all of their cores and GPUs' '
    finds_the_same -N 2 --ntasks-per-node=4 &&
    test_prints 2 grep -cE "^[0-9].* 4/4 +1G/1G " found &&
    finds_the_same -N 2 --ntasks-per-node=2 --gpus-per-task=2 &&
    test_prints 2 grep -cE "^[0-9].* 2/2 +512M/512M +4/4 " found
'

test_expect_success 'an exclusive allocation has all the GPUs of its nodes' '
    finds_the_same -N 2 --exclusive &&
    test_prints 2 grep -cE "^[0-9].* 8/8 +2G/2G +4/4 " found &&
    test_expect_code 7 srun --mpi=pmi2 -N 2 --exclusive lwj start exit\ 7
'

test_expect_success 'a task on each node finds its memory, and the end of the allocation' '
    finds_the_same -N 2 --gpus=3 &&
    test_must_fail srun --mpi=pmi2 -N 2 --time=10 lwj start lwj submit -T 2h true 2>said &&
    test_grep "would pass the end of the allocation" said
'

test_expect_success 'a step that has a part of its allocation keeps to that part' '
    salloc --quiet -N 1 -n 4 --gres=gpu:4 sh -c "
        srun --mpi=pmi2 -n 1 --gres=gpu:1 lwj start lwj resources >gpus &&
        srun --mpi=pmi2 -n 2 --exact lwj start lwj resources >cores" &&
    test_grep "^0 .* 4/4 .* 1/1 " gpus &&
    test_prints 2 grep -cE "^[0-9] +[^ ]+ .*1/1 " cores
'

test_expect_success 'a plain srun is refused, with the right command' '
    test_must_fail srun -N 2 lwj start touch ran 2>said &&
    test_grep "srun --mpi=pmi2 lwj start" said &&
    test ! -e ran
'

"$TEST_DIR/engines/slurm-up" --down "$ENGINE_DIR"
rm -rf "$ENGINE_DIR"
export SLURM_UP_GRES_FLAGS=no_gpu_env
engine_up slurm-up SLURM_UP_PORT

test_expect_success 'GPUs that Slurm grants without a mask are found, and no others' '
    sbatch --output=/dev/null --nodelist=node1 --gpus=1 --wrap "gated other" &&
    await_gate other &&
    mask="wreckrun -g 2 printenv CUDA_VISIBLE_DEVICES" &&
    sbatch --wait --output=out --nodelist=node1 --gpus=2 --wrap "! printenv CUDA_VISIBLE_DEVICES &&
        lwj start --gpus 2 $mask && lwj start --on slurm $mask && ! srun --gres=none lwj start --gpus 1 true 2>said" &&
    open_gate other &&
    test_prints "1,2 1,2" xargs <out &&
    test_grep "was granted none" said
'

test_done
