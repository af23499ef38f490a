#!/bin/sh
test_description='shares of a GPU are protected, and its usage is recorded; the driver is the stand-in'
. "$(dirname "$0")/harness.sh"
. "$TEST_DIR/fake_nvml.sh"
fake_gpus '80 0 H100' '80 0 H100'
test_under_lwj --cores 8

# start GATE OPTION...: run a job whose process is a grandchild, and set $id.
start() {
    local gate="$1"
    shift
    id=$(lwj submit -J "$gate" "$@" sh -c "gated $gate true; true") && await_gate "$gate"
}

# uses GPU 'GATE GIB [UTILIZATION]'...: from now on the driver lists these processes.
uses() {
    local gpu="$1" each
    shift
    for each; do
        # shellcheck disable=SC2086  # a list of words
        set -- $each && echo "$(tail -n 1 "$1.arrived") $(($2 * 1024)) ${3:-0}"
    done >pids && mv pids "nvml/$gpu.pids"
}

await_peak() { wait_until test_prints $(($2 << 30)) field "$1" peak-gpu-mem; }
finish() { lwj cancel --all && { lwj wait --all 2>/dev/null; fake_gpus '80 0 H100' '80 0 H100'; }; }
is_sampling() { pgrep -P "$(wreckrun sh -c "echo \$PPID")" -f lwj.gpus.sampler; }

test_expect_success 'a job may pass its share while there is room, and is ended when others need theirs' '
    start greedy -g 0.25 --retries 1 && greedy=$id &&
    start modest -g 0.25 && modest=$id &&
    start slight -g 0.25 && slight=$id &&
    uses 0 "greedy 38" "modest 5" "slight 21" &&
    await_peak "$greedy" 38 &&
    test_prints 1 field "$greedy" attempt &&
    uses 0 "greedy 50" "modest 5" "slight 21" &&
    await_gate greedy 2 &&
    lwj info --json "$greedy" >info &&
    test_grep "outcome.: .out-of-memory" info && test_grep "its share of GPU 0 is 20G, and it held 50G" info &&
    test_prints 0.625 field "$greedy" opts.gpus-per-task &&
    test_prints "running running" eval "field $modest state | xargs echo \$(field $slight state)" &&
    finish
'

test_expect_success 'where the driver cannot tell whose memory it is, nothing is ended, and the doctor says so' '
    start unknown --gpu-mem 20G && unknown=$id &&
    start beside --gpu-mem 20G &&
    lines "$(cat unknown.arrived) $((75 * 1024))" "4194000 10" >pids && mv pids nvml/0.pids && echo 0 >nvml/0.util &&
    wait_until test_prints 0.0 field "$unknown" gpu-utilization &&
    lwj doctor >doctor &&
    test_grep "^note .*cannot tell whose memory is whose on GPU 0 " doctor &&
    test_prints running field "$unknown" state &&
    finish
'

test_expect_success 'a share is placed by what is in use, if that is more than is reserved' '
    start hog --gpu-mem 20G && echo $((76 * 1024)) >nvml/0.used &&
    test_prints 1 wreckrun --gpu-mem 20G printenv CUDA_VISIBLE_DEVICES &&
    start whole -g 1 &&
    id=$(lwj submit --gpu-mem 20G true) &&
    wait_until eval "field $id reason | grep \"at most 5G free.*55G more in use than reserved\"" &&
    echo $((20 * 1024)) >nvml/0.used && lwj wait "$id" &&
    finish
'

test_expect_success 'memory that was in use while no job waited holds none back later' '
    echo $((76 * 1024)) | tee nvml/0.used >nvml/1.used && lwj resources && finish &&
    # The instance looks once more after half a second. From then on only a job can make it look.
    sleep 1 &&
    wreckrun --gpu-mem 20G true
'

test_expect_success 'JAX and TensorFlow are told to fit a share, unless their user has said otherwise' '
    echo "echo \$XLA_PYTHON_CLIENT_MEM_FRACTION,\$TF_FORCE_GPU_ALLOW_GROWTH" >caps &&
    test_prints 0.2375,true wreckrun -g 0.25 sh caps &&
    test_prints , wreckrun -g 1 sh caps &&
    test_prints , wreckrun -g 0.25 env -u CUDA_VISIBLE_DEVICES wreckrun -g 1 sh caps &&
    test_prints 0.1,false env XLA_PYTHON_CLIENT_MEM_FRACTION=0.1 TF_FORCE_GPU_ALLOW_GROWTH=false wreckrun -g 0.25 sh caps &&
    test_prints ,true env XLA_CLIENT_MEM_FRACTION=0.1 wreckrun -g 0.25 sh caps
'

test_expect_success 'jobs that share a GPU each have their own figures' '
    start one -g 0.5 && one=$id && start other -g 0.5 &&
    uses 0 "one 3 30" "other 7 50" && echo 80 >nvml/0.util &&
    await_peak "$one" 3 && await_peak "$id" 7 &&
    # The means include the moments before the driver listed anything.
    wait_until eval "lwj jobs >table && grep \" 0.5 ([45].%) .* other\" table &&
        grep -E \" 0.5 \((1.|2.|30)%\) .* one\" table" &&
    lwj resources >table && test_grep "^0 +0 .* 100% +0B +80% " table &&
    finish &&
    lwj info --json "$one" >info &&
    python3 -c "import json
(run,) = json.load(open(\"info\"))[\"attempts\"]
assert 10 < run[\"gpu_utilization\"] <= 30 and run[\"peak_gpu_mem\"] == 3 << 30, run
assert run[\"gpu_seconds\"] == round((run[\"end_time\"] - run[\"starting_time\"]) / 2, 3), run"
'

test_expect_success 'an idle GPU and a foreign process are flagged, and --gpu-idle-limit ends the job' '
    echo 0 >nvml/0.util && echo 90 >nvml/1.util &&
    start idle -g 1 && idle=$id &&
    start busy -g 1 --gpu-idle-limit 1s && busy=$id &&
    printf "%s\n" $$ "$(cat busy.arrived)" >pids && mv pids nvml/1.pids &&
    wait_until eval "field $idle reason | grep \"GPU 0 has been idle for\"" &&
    field "$busy" reason >reason && test_grep "^GPU 1 is also in use by .*process $$" reason &&
    lwj resources >table &&
    test_grep "^0 +0 .*left idle by job $idle" table && test_grep "^0 +1 .*in use by .*process $$" table &&
    echo 0 >nvml/1.util &&
    test_expect_code 143 lwj wait "$busy" &&
    test_prints "it left GPU 1 idle for 1s, which is its --gpu-idle-limit" field "$busy" reason &&
    is_sampling && finish &&
    wait_until eval "! is_sampling"
'

test_expect_success 'a sampler that hangs or dies is replaced' '
    start watched -g 1 && uses 0 "watched 1" && await_peak "$id" 1 &&
    kill -STOP "$(is_sampling)" && uses 0 "watched 2" && await_peak "$id" 2 &&
    for size in 3 4 5; do
        kill -KILL "$(is_sampling)" && uses 0 "watched $size" && await_peak "$id" "$size" || return 1
    done &&
    finish
'

test_expect_success 'lwj usage sums by name and by GPU, and a purge does not change it' '
    wreckrun -J =formula true &&
    lwj usage --json >before && lwj usage --by gpu --json >by-gpu && lwj jobs --all --json >jobs &&
    python3 - <<-\END &&
	import json
	from math import isclose
	jobs, by_name, by_gpu = (json.load(open(name)) for name in ("jobs", "before", "by-gpu"))
	total = sum(job["gpu_seconds"] or 0 for job in jobs)
	for rows in (by_name, by_gpu):
	    assert isclose(sum(row["gpu_seconds"] for row in rows), total, abs_tol=0.05), (rows, total)
	assert sorted(row["gpu"] for row in by_gpu) == ["0", "1"], by_gpu
	(idle,) = (row for row in by_name if row["name"] == "idle")
	assert idle["gpu_seconds"] == idle["idle_gpu_seconds"] == idle["core_seconds"] > 10, idle
	END
    lwj purge --all && test_prints "" lwj jobs -q &&
    lwj usage --json >after && test_cmp before after &&
    lwj usage --csv >usage.csv && test_grep "^.=formula,0" usage.csv &&
    test_prints "[]" lwj usage --since 0 --json &&
    lwj usage >table && test_grep "^idle +[0-9ms]+ +100% " table &&
    test_refused "one of name, user, gpu" lwj usage --by colour
'

test_done
