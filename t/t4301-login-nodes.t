#!/bin/sh
test_description='login nodes that share a home name the one that has the queue'
. "$(dirname "$0")/harness.sh"
. "$TEST_DIR/engines/ssh-hosts.sh"

host_up login1 --home "$HOME" --env LWJ_STATE_DIR="$LWJ_STATE_DIR"
hint='queue on login1; use lwj --host login1 COMMAND, or export FLUX_URI=ssh://login1$'

test_expect_success 'the command that starts an instance here names the other host, once' '
    test_prints 1 lwj --host login1 submit --hold -J theirs true &&
    lwj jobs >out 2>err &&
    test_grep ! theirs out && test_line_count 1 err && test_grep "$hint" err
'

test_expect_success 'so do jobs and status, but only while no job is active here' '
    lwj jobs 2>err && test_grep "$hint" err &&
    lwj status 2>err && test_grep "$hint" err &&
    lwj submit --hold --array 1-2 true 2>err && lwj jobs 2>>err && lwj status 2>>err &&
    test_must_be_empty err &&
    lwj cancel 1-2 && lwj jobs 2>err && test_grep "$hint" err
'

test_expect_success 'lwj instances lists it, and its URI leads there' '
    lwj instances >out && test_grep "^login1 +running on login1 " out &&
    lwj instances --json >out && json_fields out host uri >found &&
    test_grep "^..login1., .ssh://login1..$" found &&
    FLUX_URI=ssh://login1 lwj jobs >out 2>err && test_grep theirs out && test_must_be_empty err
'

test_expect_success 'a URI that names this host needs no ssh' '
    test_prints "$(lwj getattr local-uri)" env FLUX_URI="ssh://$(uname -n)" lwj getattr local-uri
'

test_expect_success 'a host that has gone is not named, unless it still renews a lease' '
    host_down login1 &&
    lwj jobs 2>err && test_must_be_empty err &&
    lwj instances >out && test_grep "^login1 +stopped " out &&
    touch -d "1 hour" "$LWJ_STATE_DIR/login1/lease" && lwj jobs 2>err && test_grep "$hint" err &&
    touch -d "1 minute ago" "$LWJ_STATE_DIR/login1/lease" && lwj jobs 2>err && test_must_be_empty err
'

test_expect_success 'an instance starts although another host is looking at its lock' '
    lwj stop &&
    folder=$LWJ_STATE_DIR/$(uname -n) &&
    { flock --shared "$folder/owner" gated looking & } && await_gate looking &&
    { lwj start --state-dir "$folder" true & } &&
    wait_until eval "ls -l /proc/\$(pgrep -P $!)/fd | grep owner" &&
    open_gate looking && wait $!
'

test_done
