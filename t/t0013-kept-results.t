#!/bin/sh
test_description='lwj start loses no results, and looking at a stopped instance runs nothing'
. "$(dirname "$0")/harness.sh"

nothing_is_kept() { test_prints '' ls -A "$LWJ_STATE_DIR/kept" 2>/dev/null || test ! -e "$LWJ_STATE_DIR/kept"; }
no_scratch_is_left() { test_prints '' find "$TMPDIR" -name 'lwj-state-*'; }
# kept_in FILE: the folder that the message there names.
kept_in() { sed -n 's/.*are kept; see lwj --state-dir \(.*\) jobs$/\1/p' "$1" | grep "^$LWJ_STATE_DIR/kept/"; }
fingerprint() { find "$1" -type f -exec cksum {} + | sort; }

test_expect_success 'what has been seen is removed, and leaves the exit code to the command' '
    lwj start "! wreckrun sh -c \"echo seen; false\" && ! lwj submit --wait false" >out 2>err &&
    lwj start "lwj submit --wait -O copy echo copied && lwj submit --wait echo read && lwj logs 2" >out 2>err &&
    test_must_be_empty err &&
    lwj start "lwj cancel \$(lwj submit --hold true)" &&
    nothing_is_kept && no_scratch_is_left
'

test_expect_success 'a failure that nobody waited for gives a count and exit code 1, and is kept' '
    lines "echo fine" "echo broken >&2; exit 7" >sweep &&
    test_expect_code 1 lwj start lwj submit -g 1 --each sweep 2>err &&
    test_grep "^lwj start: 1 job that nobody waited for failed \(2\); the first: exit code 7$" err &&
    kept=$(kept_in err) && no_scratch_is_left
'

test_expect_success 'a stopped instance can be read, which changes nothing there' '
    fingerprint "$kept" >before &&
    lwj --state-dir "$kept" jobs --failed >out && test_grep "^2 +failed +7" out &&
    test_prints fine lwj --state-dir="$kept" logs 1 &&
    test_expect_code 7 lwj --state-dir "$kept" status 2 &&
    lwj --state-dir "$kept" history 2 >out && test_grep "exit code 7" out &&
    lwj --state-dir "$kept" timeline -O all.svg >out && test_grep "^2 jobs .* 1 failed" out &&
    lwj --state-dir "$kept" usage --by user >out && test_grep "^$(id -un) " out &&
    test_prints 7 kvs --state-dir "$kept" get lwj.2.exit_code &&
    test_refused "is stopped, and can only be read" kvs --state-dir "$kept" put a=1 &&
    test_refused "no instance runs in .*lwj start --state-dir" lwj --state-dir "$kept" purge --all &&
    fingerprint "$kept" >after && test_cmp before after && no_scratch_is_left
'

test_expect_success 'its queued jobs do not start, and an older format is left as it is' '
    lwj start --no-wait --state-dir queued "lwj drain 0 && lwj submit touch ran" &&
    lwj --state-dir queued jobs >out && test_grep "submitted .*the instance is stopped" out && test ! -e ran &&
    cp -R "$TEST_DIR/stores/format-1" old && fingerprint old >before &&
    lwj --state-dir old jobs --all >out && test_grep "^2 +failed +3 " out &&
    fingerprint old >after && test_cmp before after &&
    test_refused "holds no state" lwj --state-dir . jobs
'

test_expect_success 'a running instance is reached by its folder, and lwj instances lists both kinds' '
    lwj start --detach --state-dir live && test_when_finished "lwj --state-dir live stop" &&
    lwj --state-dir live submit --wait true &&
    lwj instances >out && test_grep "^live +running +$PWD/live$" out && test_grep " kept +$kept$" out &&
    test_refused "no kept instance is named .live" lwj instances --rm "${kept##*/}" live &&
    lwj instances --rm "${kept##*/}" && nothing_is_kept
'

test_expect_success 'unread output is kept without failing, and a job that cannot run fails the command' '
    lwj start lwj submit echo unread 2>err && test_prints unread lwj --state-dir "$(kept_in err)" logs 1 &&
    test_expect_code 1 lwj start lwj submit --hold true 2>err &&
    test_grep "1 job could not run" err && kept_in err &&
    rm -r "$LWJ_STATE_DIR/kept"
'

test_expect_success 'a rerun that succeeds makes up for a failure' '
    lwj start --rm "lwj submit test -e fixed && lwj submit --after-any 1 --wait touch fixed && lwj rerun 1"
'

test_expect_success '--rm keeps nothing, and flux start is as wreck was' '
    test_expect_code 1 lwj start --rm lwj submit false &&
    lwj compat flux start "lwj submit --hold true" 2>err && test_must_be_empty err &&
    nothing_is_kept
'

test_expect_success 'lwj stop, a signal and a crash keep the results too' '
    uri=$(lwj start --detach) && FLUX_URI=$uri lwj submit --wait echo stopped &&
    FLUX_URI=$uri lwj stop 2>err && test_prints stopped lwj --state-dir "$(kept_in err)" logs 1 &&
    for signal in TERM KILL; do
        lwj start "lwj submit --wait echo $signal; kill -$signal \$(lwj getattr broker.pid); gated $signal" 2>err &
        wait_until kept_in err && open_gate $signal && { wait $! || :; } &&
        test_prints $signal lwj --state-dir "$(kept_in err)" logs 1 || return 1
    done
'

test_expect_success 'an instance inside a job reports to the record of that job' '
    lwj start "! lwj submit --wait lwj start lwj submit false && kvs get lwj.1.flux.summary >left" &&
    test_prints "[\"1\", 0]" json_fields left failed unrun
'

test_expect_success 'a job too long for its allocation keeps nobody waiting, and stays queued' '
    test_expect_code 1 env LWJ_ALLOCATION_END=+600 lwj start --state-dir short \
        "! wreckrun -T 1h true && ! lwj submit --wait -T 1h true" 2>err &&
    test_grep "cannot start before the end of the allocation" err && test_grep "1 job could not run" err &&
    lwj start --state-dir short lwj wait 1
'

test_expect_success 'output of which only the start or the end was shown is kept' '
    for reader in "lwj logs --tail 1 1" "lwj logs 1 | head -n 1"; do
        lwj start "lwj submit --wait seq 500000 && $reader" 2>err && kept_in err || return 1
    done &&
    lwj start "lwj submit --wait --array 1-2 echo all && lwj logs 1-2" 2>err && test_must_be_empty err
'

test_done
