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

test_expect_success 'a buggy script drains nothing, though good jobs succeed beside it' '
    good=$(lwj submit -g 1 gated good) &&
    await_gate good &&
    test_expect_code 1 lwj submit --wait --array 1-8 -g 1 false &&
    open_gate good &&
    lwj wait "$good" &&
    test_expect_code 1 lwj submit --wait --array 1-8 -g 1 false &&
    test_prints "free free" gpu-column state
'

test_expect_success 'a sweep whose bad inputs all land on one GPU drains nothing, though the rest succeeds' '
    ids=$(lwj submit --array 0-24 -g 1 sh -c "test {{index}} = 0 && gated inputs") &&
    test_expect_code 1 lwj wait "$((${ids%-*} + 1))-${ids#*-}" &&
    open_gate inputs &&
    lwj wait "${ids%-*}" &&
    test_prints "free free" gpu-column state
'

test_expect_success 'a GPU is drained when the jobs that it failed work on another' '
    ids=$(lwj submit --array 0-24 -g 1 sh -c "test \$CUDA_VISIBLE_DEVICES = 0 && gated works{{index}}") &&
    test_expect_code 1 lwj wait "$((${ids%-*} + 1))-${ids#*-}" &&
    open_gate works0 && lwj wait "${ids%-*}" &&
    again=$(lwj rerun --failed "$ids") &&
    test_expect_code 1 lwj wait "$((${again%-*} + 1))-${again#*-}" &&
    open_gate works1 && lwj wait "${again%-*}" &&
    lwj resources >table &&
    test_grep "^0 +1 .* drained .*job ${again#*-} and 46 before it failed fast" table &&
    for index in $(seq 2 24); do open_gate "works$index" || return 1; done &&
    lwj rerun --failed "$ids" --wait &&
    lwj undrain --gpu 1 &&
    test_prints "free free" gpu-column state
'

test_expect_success 'so is one that fails the jobs of a loop, which differ only in numbers' '
    task="test \$CUDA_VISIBLE_DEVICES = 0 && gated loop\$0" &&
    for round in 1 2 3 4 5; do
        test_prints "free free" gpu-column state &&
        good=$(lwj submit -g 1 sh -c "$task" $round) && await_gate loop$round &&
        test_expect_code 1 wreckrun -g 1 sh -c "$task" 0.$round &&
        test_expect_code 1 wreckrun -g 1 sh -c "$task" 1e-$round &&
        open_gate loop$round && lwj wait "$good" || return 1
    done &&
    test_prints "free drained" gpu-column state &&
    lwj undrain --gpu 1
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
