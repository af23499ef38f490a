#!/bin/sh
test_description='limits of the system: a disk that refuses even the reserve, and no process left'
. "$(dirname "$0")/harness.sh"
test_under_lwj --cores 2 --state-dir state

refused='cannot write to .*state.: File too large'
limit_files() { python3 -c "import resource as r; r.prlimit($(lwj getattr broker.pid), r.RLIMIT_FSIZE, ($1, -1))"; }
restart() { lwj stop --force && lwj start --detach --cores 2 --state-dir state; }
# Job $1 ends with code 3, and the commit of that fails. A request that shares its round is not answered.
end_unsaved() {
    open_gate "$1" && wait_until eval "timeout 5 kvs get -j lwj.$1.state | grep -x complete"
}

test_expect_success 'additions are refused at once, and leave nothing' '
    test_prints 1 lwj submit gated 1 sh -c "exit 3" &&
    test_prints 2 lwj submit --after-any 1 touch second &&
    await_state 1 running &&
    limit_files 1 &&
    test_refused "$refused" lwj submit true &&
    test_refused "$refused" kvs put a=1 &&
    test_prints 2 lwj last
'

test_expect_success 'a result waits in memory, reads see it, and other changes are refused' '
    end_unsaved 1 &&
    test_prints 3 kvs get lwj.1.exit_code &&
    test_refused "$refused" lwj cancel 2 &&
    test ! -e second
'

test_expect_success 'with room it is saved, and the queue goes on' '
    limit_files -1 &&
    wait_until test -e second &&
    lwj wait 2 &&
    restart &&
    test_prints 3 kvs get lwj.1.exit_code &&
    test_must_fail kvs get a
'

test_expect_success 'the instance can be stopped meanwhile, and no job runs twice for it' '
    test_prints 3 lwj submit gated 3 sh -c "exit 3" &&
    test_prints 4 lwj submit gated 4 true &&
    await_state 3 running && await_state 4 running && await_gate 4 &&
    limit_files 1 &&
    end_unsaved 3 &&
    test_refused "is active|not saved" lwj stop &&
    restart &&
    wait_until process_is_gone "$(cat 4.arrived)" &&
    ! lwj wait 3-4 &&
    test_line_count 1 3.arrived && test_line_count 1 4.arrived
'

test_expect_success !ROOT 'a job for which there is no process left fails alone' '
    shell=$(wreckrun sh -c "echo \$PPID") &&
    other=$(lwj submit gated other true) && await_state $other running &&
    python3 -c "import resource as r; r.prlimit($shell, r.RLIMIT_NPROC, (1, r.getrlimit(r.RLIMIT_NPROC)[1]))" &&
    ! wreckrun true 2>err &&
    test_grep "Resource temporarily unavailable|processes" err &&
    test_prints failed kvs get -j "lwj.$(lwj last).state" &&
    open_gate other && lwj wait $other
'

test_done
