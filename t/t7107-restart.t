#!/bin/sh
test_description='lwj restart replaces the broker, or says why it cannot'
. "$(dirname "$0")/harness.sh"
. "$TEST_DIR/crashes.sh"

test_expect_success 'with no instance, it starts none' '
    lwj restart && test ! -e "$(python3 -c "from lwj import places; print(places.default_state_dir())")"
'

test_expect_success 'a shell of the same version stays, and takes it for no crash' '
    resumable same --size 2 --cores 1 &&
    lwj submit -N 2 gated same echo survived && await_gate same 2 &&
    shell=$(shell_of 0) && broker=$(broker_pid) &&
    lwj restart && test "$(broker_pid)" != "$broker" &&
    test_prints "$shell" shell_of 0 &&
    test_must_be_empty same/broker.log &&
    open_gate same && lwj wait 1 && test_prints "$(lines survived survived)" lwj logs 1
'

test_expect_success 'a job may restart its own instance' '
    resumable own && broker=$(broker_pid) &&
    wreckrun sh -c "lwj restart && lwj getattr broker.pid" >out &&
    test_prints "$(broker_pid)" cat out && test "$(cat out)" != "$broker"
'

test_expect_success 'the command of lwj start runs on, and gives its exit code' '
    unset FLUX_URI &&
    test_expect_code 5 lwj start --state-dir started "lwj restart && wreckrun true && exit 5" 2>err &&
    test_must_be_empty err
'

test_expect_success 'a scratch instance is refused, and left as it is' '
    lwj start "! lwj restart 2>err && wreckrun true" &&
    test_line_count 1 err && test_grep "without --state-dir.*use lwj stop" err
'

test_expect_success 'so is one whose ranks a launcher started' '
    lwj start --cores 2 wreckrun -n 2 lwj start --state-dir launched "! lwj restart 2>err && wreckrun -N 2 true" &&
    test_line_count 1 err && test_grep "only the launcher.*use lwj stop" err
'

test_expect_success 'so is a restart that the settings would spoil' '
    resumable settings && broker=$(broker_pid) &&
    echo "jobs.kill-grace = [" >broken.toml &&
    test_refused broken.toml env LWJ_CONFIG=broken.toml lwj restart &&
    test_prints "$broker" broker_pid
'

test_expect_success 'so is one whose installation has gone' '
    patched_install moved && : >moved/patch.py &&
    FLUX_URI=$(FLUX_URI="" moved/bin/lwj start --detach --state-dir moved.state) &&
    test_when_finished "FLUX_URI=$FLUX_URI lwj stop" &&
    rm moved/bin/python && test_refused "moved/bin/python. is gone; install lwj there" lwj restart
'

test_expect_success 'if no broker starts, it says where to look, and the job waits for the next' '
    echo "instance.silence = 1" >own.toml && resumable failing --config own.toml &&
    lwj submit gated failing && await_gate failing &&
    echo "[" >own.toml &&
    test_refused "no new broker has started; see .*/failing/broker.log" lwj restart &&
    test_grep own.toml failing/broker.log &&
    resumable failing && open_gate failing && lwj wait 1
'

test_done
