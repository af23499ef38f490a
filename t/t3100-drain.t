#!/bin/sh
test_description='lwj resources, drain and undrain, and GPUs that keep failing'
. "$(dirname "$0")/harness.sh"
test_under_lwj --gpus 2 --mem 8G

test_expect_success 'lwj resources shows what is allocated, and by whom' '
    id=$(lwj submit -c 1.5 -g 0.25 --mem 2G gated booked) &&
    await_gate booked &&
    lwj resources >table &&
    test_grep "^0 .* up +2.5/4 +6G/8G +1/2 " table &&
    test_grep "^0 +0 .* booked +25% +$id$" table &&
    test_prints "0.25 0" eval "gpu-column booked | sed s/0.0$/0/" &&
    open_gate booked &&
    lwj wait "$id" &&
    test_prints "free free" gpu-column state
'

test_expect_success 'a drained GPU is skipped, and a job that needs it says so' '
    lwj drain --gpu 0 --reason "noisy fan" &&
    test_prints "noisy fan None" gpu-column reason &&
    test_prints 1 wreckrun -g 1 printenv CUDA_VISIBLE_DEVICES &&
    id=$(lwj submit -g 2 true) &&
    lwj info "$id" >info &&
    test_grep "noisy fan" info &&
    lwj undrain --gpu 0 &&
    lwj wait "$id"
'

test_expect_success 'a drained rank finishes its jobs and starts none' '
    running=$(lwj submit gated running) &&
    await_gate running &&
    lwj drain 0 &&
    waiting=$(lwj submit true) &&
    open_gate running &&
    lwj wait "$running" &&
    test_prints submitted kvs get -j "lwj.$waiting.state" &&
    lwj resources >table &&
    test_grep "^0 .* drained .* by its user" table &&
    lwj undrain 0 &&
    lwj wait "$waiting"
'

test_expect_success 'bad targets are refused by name, and drain nothing' '
    test_refused "no rank given" lwj drain &&
    test_refused "no rank .0-99999999999.; choose from 0$" lwj drain 0-99999999999 &&
    test_refused "no rank .node1." lwj drain node1 &&
    test_refused "no GPU .7.; choose from 0, 1" lwj drain --gpu 7 &&
    test_refused "GPU .1. is not drained" lwj undrain --gpu 1 &&
    test_refused "rank 0 is not drained" lwj undrain 0
'

test_expect_success 'a drain outlives a restart, and stays with its GPU' '
    lwj start --gpus 2 --state-dir kept lwj drain --gpu 1 &&
    test_prints "drained free" env CUDA_VISIBLE_DEVICES=1,0 lwj start --gpus 2 --state-dir kept gpu-column state
'

test_expect_success 'a buggy script fails on every GPU, and drains none' '
    test_expect_code 1 lwj submit --wait --array 1-20 -g 1 false &&
    test_prints "free free" gpu-column state
'

# bad_sweep NAME [OPTIONS]: 20 jobs. GPU 0 fails them at once, and on GPU 1 they wait at the gate NAME.
bad_sweep() {
    name=$1 && shift &&
        lwj submit -J "$name" --array 1-20 -g 1 "$@" sh -c "test \$CUDA_VISIBLE_DEVICES = 1 && gated $name"
}
have_failed() { test "$(lwj jobs -q --name "$1" --failed | wc -l)" = "$2"; }

test_expect_success 'a bad GPU is paused for a sweep after three failures, and their rerun avoids it' '
    bad_sweep eaten && wait_until have_failed eaten 3 &&
    lwj jobs >out && test_grep "it skips the GPUs on which it or its array has just failed .GPU 0" out &&
    test_prints 0 wreckrun -g 1 printenv CUDA_VISIBLE_DEVICES &&
    open_gate eaten && test_expect_code 1 lwj wait --name eaten && have_failed eaten 3 &&
    lwj rerun --name eaten --failed --wait && lwj wait --name eaten
'

test_expect_success 'with one retry, no job fails' '
    open_gate retried && lwj wait "$(bad_sweep retried --retries 1)"
'

test_expect_success 'lwj undrain ends the pause' '
    bad_sweep resumed && wait_until have_failed resumed 3 &&
    lwj undrain --gpu 0 && wait_until have_failed resumed 6 &&
    lwj cancel --name resumed && ! lwj wait --name resumed
'

test_expect_success 'failures on a GPU that only a script believes in drain nothing' '
    set -- sh -c "test \$CUDA_VISIBLE_DEVICES != 77" &&
    ids=$(lwj submit --hold --array 1-20 -g 1 "$@") && first=${ids%-*} &&
    for id in "$first" $(seq $((first + 4)) "${ids#*-}"); do
        kvs put "lwj.$id.R_lite=[{\"rank\": 0, \"children\": {\"gpu\": \"77\"}}]" || return 1
    done &&
    lwj release "$ids" && test_expect_code 1 lwj wait "$ids" &&
    test_prints "free free" gpu-column state &&
    lwj dmesg >log && test_grep ! Traceback log
'

test_done
