#!/bin/sh
test_description='the commands that show and drain ranks know workers by name'
. "$(dirname "$0")/harness.sh"
. "$TEST_DIR/crashes.sh"
. "$TEST_DIR/workers.sh"

worker_settings

# listed NAME MEMBER: as lwj resources --json gives it for that worker.
listed() {
    lwj resources --json | python3 -c 'import json, sys
listing = json.load(sys.stdin)
print(*(each[sys.argv[2]] for each in listing["ranks"] + listing["unavailable"] if each["name"] == sys.argv[1]))' "$@"
}

# remove NAME: that worker leaves once it has no jobs.
remove() {
    python3 -c 'import sys; from lwj.client import connect
connect().call("workers.remove", {"names": sys.argv[1:]})' "$1"
}

# shows PATTERN COMMAND...
shows() {
    local pattern="$1"
    shift
    "$@" >shown && test_grep "$pattern" shown
}

test_expect_success 'listings, exec and info name a worker, and so does the timeline of a stopped instance' '
    resumable named --cores 1 && lwj invite invitation && worker box --gpus 2 --cores 1 -T 2h &&
    shows "^1 .*box .* up .* 2/2 .* [12]h[0-9]*m" lwj resources && test_grep "^1  *box  *1 .* free" shown &&
    shows "^Workers: *1 up" lwj status &&
    test_prints "box: box" lwj exec -n -l -r box printenv WORKER &&
    lwj exec -n lwj getattr rank >ranks && test_prints "$(lines 0 1)" sort ranks &&
    test_expect_code 127 lwj exec -n -r 1 absent 2>said && test_grep "worker box: absent" said &&
    test_refused "no ranks or workers .bax.*box" lwj exec -r bax true &&
    shows "0,box" lwj completion bash -- lwj drain 0,b &&
    id=$(lwj submit -g 1 gated held) && await_gate held && remove box &&
    test_prints leaving listed box state && open_gate held && await_exit box 0 && await_worker box "" &&
    shows "attempt 1 .*worker box" lwj info "$id" &&
    shows ">GPU box/1<" lwj timeline && lwj stop &&
    shows ">GPU box/1<" env FLUX_URI= lwj --state-dir named timeline
'

test_expect_success 'drains go by the name: while it is out of reach, after it has left, and across a restart' '
    resumable drained --cores 1 && lwj invite invitation && worker 1e3 --gpus 2 --cores 1 &&
    lwj drain 1e3 --gpu 0 --reason hot &&
    test_refused "no worker .1e4.*1e3" lwj drain 1e4 &&
    test_refused "worker 1e3 has no GPU .7" lwj drain 1e3 --gpu 7 &&
    test_refused "worker 1e3 is not drained" lwj undrain 1e3 &&
    kill_now "$(broker_of_worker 1e3)" "$(cat 1e3.pid)" && wait_until test_prints unreachable listed 1e3 state &&
    test_refused "worker 1e3 is out of reach" lwj exec -r 1e3 true && test_prints 0 lwj exec -n lwj getattr rank &&
    lwj drain 0,1e3 --reason noisy && shows "1e3 .*unreachable.*drained: noisy" lwj resources &&
    remove 1e3 && await_worker 1e3 "" && lwj undrain 1e3 && lwj drain 1e3 --reason loud &&
    lwj stop && resumable drained --cores 1 && worker 1e3 --gpus 2 --cores 1 &&
    test_prints 2 listed 1e3 rank && test_prints loud listed 1e3 reason &&
    id=$(lwj submit -g 1 printenv CUDA_VISIBLE_DEVICES) && test_prints submitted field "$id" state &&
    lwj undrain 1e3 && lwj wait "$id" && test_prints 1 lwj logs "$id"
'

test_done
