#!/bin/sh
test_description='real GPUs are shared with foreign processes and with other instances'
. "$(dirname "$0")/harness.sh"
. "$TEST_DIR/fake_nvml.sh"
fake_gpus '80 0 H100' '80 0 H100'
test_under_lwj
OTHER=$(lwj start --detach --cores 4) || exit 1
test_at_exit 'other lwj stop --force'

other() { FLUX_URI=$OTHER "$@"; }
waits_for() { lwj info "$1" --json | grep -E "\"reason\": .*$2"; }
waiting_instances() { test "$(find "$LWJ_LOCK_DIR" -name 'ticket-*' | wc -l)" = "$1"; }

# A lock or a turn that a cancelled job had asked for goes a moment after the job. Once each instance has
# had both GPUs, neither has any left, nor remembers the other's.
settle() { other wreckrun -g 2 true && wreckrun -g 2 true; }

# compute_as NAME GPU: until the test ends, a process of that name computes on the GPU.
compute_as() {
    ln -s "$(command -v sh)" "$1" && mkfifo "$1.fifo" || return 1
    "./$1" -c 'read -r _ <"$0"' "$1.fifo" &
    test_when_finished "kill $! && rm -f nvml/$2.pids" &&
        wait_until test_prints "$1" cat "/proc/$!/comm" &&
        echo $! >"nvml/$2.pids"
}

test_expect_success 'jobs without GPUs never ask the driver, nor do jobs on fake ones' '
    : >nvml/calls &&
    wreckrun true &&
    lwj start --fake-gpus 2 wreckrun -g 2 true &&
    test_must_be_empty nvml/calls &&
    test_prints "" ls "$LWJ_LOCK_DIR" &&
    wreckrun -g 1 true &&
    test -s nvml/calls
'

test_expect_success 'a GPU on which a foreign process computes is skipped until it leaves' '
    compute_as notebook 0 &&
    test_prints 1 wreckrun -g 1 printenv CUDA_VISIBLE_DEVICES &&
    test_prints "busy free" gpu-column state &&
    id=$(lwj submit -g 2 true) &&
    wait_until waits_for "$id" "in use by .*notebook" &&
    rm nvml/0.pids &&
    lwj wait "$id"
'

test_expect_success 'a display server is no foreign process' '
    compute_as Xorg 0 &&
    test_prints 0 wreckrun -g 1 printenv CUDA_VISIBLE_DEVICES
'

test_expect_success 'settings: skip-busy ignores foreign processes, and max caps the GPUs taken' '
    compute_as trainer 0 &&
    printf "[gpus]\nskip-busy = false\nmax = 1\n" >config.toml &&
    lwj start --cores 2 --config config.toml sh -c "
        ! wreckrun -g 2 true 2>refusal &&
        lwj submit --array 1-3 -g 1 sh -c \"echo \\\$CUDA_VISIBLE_DEVICES >capped{{index}}\"" &&
    test_prints 0 sort -u capped1 capped2 capped3 &&
    test_grep "max" refusal
'

test_expect_success 'our own task is no foreign process: another share joins it' '
    id=$(lwj submit -g 0.5 gated half) &&
    await_gate half &&
    cp half.arrived nvml/0.pids &&
    test_prints 0 wreckrun -g 0.5 printenv CUDA_VISIBLE_DEVICES &&
    test_prints "held free" other gpu-column state &&
    rm nvml/0.pids &&
    open_gate half &&
    lwj wait "$id"
'

test_expect_success 'a GPU is locked while its job lives, and the others are told by whom' '
    id=$(other lwj submit -g 1 gated holder) &&
    await_gate holder &&
    test_prints 1 wreckrun -g 1 printenv CUDA_VISIBLE_DEVICES &&
    lwj resources >table &&
    test_grep "^0 +0 .* held .*held by another instance of " table &&
    both=$(lwj submit -g 2 true) &&
    wait_until waits_for "$both" "held by another instance" &&
    open_gate holder &&
    lwj wait "$both" &&
    other lwj wait "$id"
'

test_expect_success 'a job that also waits for its own instance is told of the other one' '
    mine=$(lwj submit -g 1 gated mine) && await_gate mine &&
    theirs=$(other lwj submit -g 1 gated theirs) && await_gate theirs &&
    sleep 1 && # Past the survey that follows a start, which would hide a lack of later ones.
    both=$(lwj submit -g 2 true) &&
    wait_until waits_for "$both" "0 free.*held by another instance" &&
    open_gate mine && open_gate theirs &&
    lwj wait "$mine" "$both" && other lwj wait "$theirs"
'

test_expect_success 'tasks inherit the locks of their own job, and of no other' '
    id=$(lwj submit -g 1 gated neighbour) &&
    await_gate neighbour &&
    wreckrun -g 1 ls -l /proc/self/fd >open &&
    test_grep card-GPU-fake1 open &&
    test_grep ! card-GPU-fake0 open &&
    open_gate neighbour &&
    lwj wait "$id"
'

test_expect_success 'lwj start finishes a job that waits for another instance' '
    id=$(lwj submit -g 2 gated everything) &&
    await_gate everything &&
    { lwj start lwj submit -g 1 touch finished & } &&
    wait_until waiting_instances 1 &&
    open_gate everything &&
    wait $! &&
    test -e finished &&
    wait_until test_prints "" find "$LWJ_LOCK_DIR" -name "notice-*"
'

test_expect_success 'a job of two GPUs gets its turn in the middle of a sweep' '
    sweep=$(lwj submit --array 1-2000 -g 1 gated sweep sleep 0.1) &&
    await_gate sweep 2 &&
    pair=$(other lwj submit -g 2 true) &&
    wait_until other waits_for "$pair" "held by" &&
    open_gate sweep &&
    other lwj wait "$pair" &&
    lwj cancel "$sweep" && ! lwj wait "$sweep" &&
    test_prints cancelled field "${sweep#*-}" state &&
    settle
'

test_expect_success 'two sweeps never meet on a GPU' '
    set -- -g 1 sh -c "mkdir card\$CUDA_VISIBLE_DEVICES && sleep 0.05 && rmdir card\$CUDA_VISIBLE_DEVICES" &&
    theirs=$(other lwj submit --array 1-5 "$@") &&
    lwj submit --wait --array 1-5 "$@" &&
    other lwj wait "$theirs" &&
    settle
'

test_expect_success 'nor do two sweeps of jobs that are quick enough to be prefetched, and each holds its lock' '
    set -- -g 1 sh -c "set -C && : >on\$CUDA_VISIBLE_DEVICES &&
        ls -l /proc/self/fd | grep -q card-GPU-fake\$CUDA_VISIBLE_DEVICES && rm on\$CUDA_VISIBLE_DEVICES" &&
    theirs=$(other lwj submit --array 1-300 "$@") &&
    lwj submit --wait --array 1-300 "$@" &&
    other lwj wait "$theirs" &&
    settle
'

test_expect_success 'a sweep of quick jobs leaves a GPU to a notebook of its own user' '
    sweep=$(lwj submit --array 1-20000 -g 1 sh -c "echo >>ran\$CUDA_VISIBLE_DEVICES") &&
    wait_until awk "END { exit NR < 50 }" ran0 &&
    compute_as late-notebook 0 &&
    wait_until eval "gpu-column state | grep ^busy" &&
    lwj cancel "$sweep" && ! lwj wait "$sweep" &&
    rm nvml/0.pids && settle
'

test_expect_success 'a cancelled job gives up its turn' '
    id=$(other lwj submit -g 1 gated blocker) &&
    await_gate blocker &&
    both=$(lwj submit -g 2 true) &&
    wait_until test_prints "booked held" other gpu-column state &&
    lwj cancel "$both" &&
    test_prints 1 other wreckrun -g 1 printenv CUDA_VISIBLE_DEVICES &&
    open_gate blocker &&
    other lwj wait "$id" &&
    wait_until waiting_instances 0 &&
    settle
'

test_expect_success 'GPUs on other ranks are locked too' '
    { lwj start --size 2 wreckrun -N 2 -g 1 gated ranks & } &&
    await_gate ranks 2 &&
    test_prints "held held" gpu-column state &&
    open_gate ranks &&
    wait $!
'

test_expect_success 'a GPU that the driver has lost is drained' '
    echo 15 >nvml/0.error &&
    test_prints 1 wreckrun -g 1 printenv CUDA_VISIBLE_DEVICES &&
    rm nvml/0.error &&
    lwj resources >table &&
    test_grep "^0 +0 .* drained .*GPU is lost" table &&
    lwj undrain --gpu GPU-fake0 &&
    test_prints 0 wreckrun -g 1 printenv CUDA_VISIBLE_DEVICES
'

test_done
