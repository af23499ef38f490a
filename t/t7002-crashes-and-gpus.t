#!/bin/sh
test_description='the locks on real GPUs through the death of a broker or a shell'
. "$(dirname "$0")/harness.sh"
. "$TEST_DIR/crashes.sh"
. "$TEST_DIR/fake_nvml.sh"
fake_gpus '80 0 H100' '80 0 H100'
test_under_lwj --state-dir state

waits_for() { lwj info "$1" --json | grep -E "\"reason\": .*$2"; }

test_expect_success 'another instance stays off a GPU whose job is adopted, until the job ends' '
    lwj submit -g 1 gated held && await_gate held &&
    kill_now "$(broker_pid)" && lwj jobs &&
    test_prints 1 lwj start wreckrun -g 1 printenv CUDA_VISIBLE_DEVICES &&
    open_gate held && lwj wait --all &&
    test_prints 0,1 lwj start wreckrun -g 2 printenv CUDA_VISIBLE_DEVICES
'

for victim in shell broker; do
    test_expect_success "a job that waits for its lock when the $victim dies gets it afterwards" '
        shell=$(shell_pid) && kill -STOP "$shell" &&
        id=$(lwj submit -g 2 true) && wait_until waits_for "$id" "the lock" &&
        lwj resources &&
        kill_now "$(if test $victim = shell; then echo "$shell"; else broker_pid; fi)" &&
        { test $victim = shell || kill -CONT "$shell"; } &&
        lwj wait "$id" && lwj start wreckrun -g 2 true
    '
done

test_done
