#!/bin/sh
test_description='Discovery and binding on real NVIDIA GPUs, as CUDA itself sees them'
. "$(dirname "$0")/harness.sh"

test "${TEST_REAL_GPUS-}" || test_skip_all 'set TEST_REAL_GPUS=1 on a machine whose GPUs are idle'
unset LWJ_HIDE_GPU_DRIVER
test_under_lwj

# smi FIELD: of the first GPU.
smi() { nvidia-smi -i 0 --query-gpu="$1" --format=csv,noheader,nounits; }
gpu() { lwj resources --json | python3 -c "import json, sys; print(json.load(sys.stdin)['ranks'][0]['gpus'][0]['$1'])"; }
gpu_is() { test "$(gpu state)" = "$1"; }
all=$(nvidia-smi -L | grep -c ^GPU)

test_expect_success 'the inventory is what the driver reports' '
    test_prints "$(smi uuid)" gpu uuid &&
    test_prints "$(smi name)" gpu model &&
    test_equal "$(smi memory.total)" $(($(gpu memory) >> 20)) &&
    test_refused "$((all + 1)) GPUs" wreckrun -g $((all + 1)) true
'
test_expect_success 'a job sees its GPU, and a job without -g sees none' '
    test_prints "$(smi uuid)" wreckrun -g 1 cuda-devices &&
    test_prints "$(smi uuid)" wreckrun --gpu-mem 1G --gpu-model "$(smi name)" cuda-devices &&
    test_prints none wreckrun cuda-devices
'
test_expect_success 'a nested instance, and one under a mask of UUIDs, bind the same GPU' '
    test_prints "$(smi uuid)" wreckrun -g 1 lwj start wreckrun -g 1 cuda-devices &&
    test_prints "$(smi uuid)" env CUDA_VISIBLE_DEVICES=$(smi uuid) lwj start wreckrun -g 1 cuda-devices
'
test_expect_success 'a share is not kept out by its neighbour that computes' '
    first=$(lwj submit -g 0.5 cuda-devices gated share) &&
    await_gate share &&
    test_prints "$(smi uuid)" wreckrun -g 0.5 cuda-devices true &&
    open_gate share &&
    lwj wait $first
'
test_expect_success 'a GPU on which a foreign process computes is skipped until it leaves' '
    { cuda-devices gated outsider >/dev/null & } &&
    await_gate outsider &&
    id=$(lwj submit -g $all true) &&
    wait_until gpu_is busy &&
    test_prints submitted kvs get -j lwj.$id.state &&
    open_gate outsider &&
    lwj wait $id
'
test_expect_success 'another instance waits for the GPU' '
    first=$(lwj submit -g $all gated holder) &&
    await_gate holder &&
    { lwj start wreckrun -g 1 cuda-devices >second 2>why & } &&
    wait_until grep -q waiting why &&
    test_line_count 0 second &&
    open_gate holder &&
    wait $! &&
    test_prints "$(smi uuid)" cat second
'

test_done
