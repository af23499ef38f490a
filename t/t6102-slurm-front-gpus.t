#!/bin/sh
test_description='a batch job keeps other instances off the GPUs of all of its nodes'
. "$(dirname "$0")/harness.sh"
. "$TEST_DIR/fake_nvml.sh"
fake_gpus '80 0 NVIDIA H100' '80 0 NVIDIA H100'
test_under_lwj --size 2 --cores 2

test_expect_success 'the GPU of a node on which no script runs stays locked until the job ends' '
    id=$(lwj slurm sbatch --parsable -N 2 --gres=gpu:h100:1 -o out --wrap "srun printenv CUDA_VISIBLE_DEVICES
        gated script") &&
    await_gate script && test_prints "0 1" eval "sort out | xargs" &&
    other=$(lwj start --detach --rm --cores 2) && test_when_finished "FLUX_URI=$other lwj stop --force" &&
    FLUX_URI=$other lwj submit -g 1 true &&
    wait_until eval "FLUX_URI=$other lwj info 1 --json | grep \"reason.: .*another instance\"" &&
    open_gate script && lwj wait "$id" &&
    FLUX_URI=$other lwj run -g 2 true
'

test_done
