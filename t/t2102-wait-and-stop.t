#!/bin/sh
test_description='lwj wait, status, kill and cancel'
. "$(dirname "$0")/harness.sh"
test_under_lwj --cores 2

test_expect_success 'wait --all has nothing to wait for in a new instance' '
    lwj wait --all
'

test_expect_success 'wait exits with the highest code, and names the failures' '
    test_prints 1-4 lwj submit -J codes --array 0-3 sh -c "exit {{index}}" &&
    test_expect_code 3 lwj wait 1-4 2>err &&
    cat >expected <<-\END &&
	lwj wait: job 2 (index 1, codes): exit code 1
	lwj wait: job 3 (index 2, codes): exit code 2
	lwj wait: job 4 (index 3, codes): exit code 3
	lwj wait: 3 of 4 jobs failed; lwj jobs --failed lists them
	END
    test_cmp expected err
'

test_expect_success 'jobs that have ended can be waited for again, by any selection' '
    test_expect_code 3 lwj wait --name codes 2>err &&
    test_cmp expected err &&
    lwj wait 1 &&
    test_expect_code 2 lwj wait 1 3 &&
    test_expect_code 1 lwj wait 1-2 --state complete &&
    test_refused "there is no job 5" lwj wait 1-9
'

test_expect_success 'wait --all sees each job end once, and no job of wreckrun' '
    test_expect_code 9 wreckrun sh -c "exit 9" &&
    test_expect_code 3 lwj wait --all &&
    lwj wait --all
'

test_expect_success 'wait --all covers jobs that are submitted meanwhile' '
    lwj submit gated spawner lwj submit sh -c "exit 5" &&
    { lwj wait --all & } &&
    open_gate spawner &&
    test_expect_code 5 wait $!
'

test_expect_success 'a wait --all that is cut short leaves its failures for the next' '
    lwj submit sh -c "exit 4" &&
    lwj submit gated long &&
    { lwj wait --all & } &&
    await_gate long &&
    kill $! &&
    test_expect_code 143 wait $! &&
    open_gate long &&
    test_expect_code 4 lwj wait --all
'

test_expect_success 'a wait for part of an array ends with that part' '
    ids=$(lwj submit --array 1-2 gated "part{{index}}") &&
    { lwj wait "${ids#*-}" & } &&
    open_gate part2 &&
    wait $! &&
    open_gate part1 &&
    lwj wait "$ids"
'

test_expect_success 'a summary names ten failures and counts the rest' '
    test_expect_code 1 lwj submit --array 1-25 --wait false 2>err &&
    test_line_count 11 err &&
    test_grep "index 10," err &&
    test_grep "25 of 25 jobs failed" err
'

test_expect_success 'a terminal gets a progress bar and a summary' '
    ids=$(lwj submit --array 1-2 sh -c "test {{index}} = 2 && gated bar") &&
    { on_terminal "lwj wait $ids" >screen & } &&
    wait_until test_grep "1/2 done, 1 failed,.*left" screen &&
    open_gate bar &&
    test_expect_code 1 wait $! &&
    test_grep "1 of 2 jobs failed" screen
'

test_expect_success 'status shows how the tasks ended, and exits with the code' '
    test_expect_code 2 wreckrun -n 3 sh -c "exit \$((FLUX_TASK_RANK / 2 * 2))" &&
    id=$(lwj last) &&
    test_expect_code 2 lwj status 1 "$id" >out &&
    cat >expected <<-END &&
	Job 1 status: succeeded
	task0: exited with exit code 0
	Job $id status: failed
	task[0-1]: exited with exit code 0
	task2: exited with exit code 2
	END
    test_cmp expected out
'

test_expect_success 'kill sends SIGTERM, or the signal that is named or numbered' '
    for trial in :143 "-s usr1:138" "-s SIGHUP:129" "--signal 9:137"; do
        id=$(lwj submit gated never) &&
        await_state "$id" running &&
        lwj kill ${trial%:*} "$id" &&
        test_expect_code "${trial#*:}" lwj wait "$id" || return 1
    done &&
    test_refused "job $id is complete, not running" lwj kill "$id" &&
    lwj kill --all
'

test_expect_success 'kill leaves waiting jobs alone, and cancel ends them' '
    running=$(lwj submit -J pair -c 2 gated never) &&
    waiting=$(lwj submit -J pair -c 2 --hold touch ran) &&
    await_state "$running" running &&
    test_refused "use lwj cancel" lwj kill "$waiting" &&
    lwj kill --name pair &&
    test_expect_code 143 lwj wait "$running" &&
    test_prints submitted kvs get -j "lwj.$waiting.state" &&
    lwj cancel "$running" "$waiting" &&
    test_expect_code 1 lwj status "$waiting" >out &&
    test_grep "status: cancelled" out &&
    test_grep "reason: cancelled by its user" out &&
    test ! -e ran
'

test_expect_success 'cancel takes a state, and a large array is cancelled without starting more of it' '
    ids=$(lwj submit --array 1-6000 gated sweep) &&
    await_state "${ids%-*}" running &&
    await_state "$((${ids%-*} + 1))" running &&
    await_gate sweep 2 &&
    lwj cancel --state submitted "$((${ids%-*} + 5900))-${ids#*-}" "${ids%-*}" &&
    test_prints running kvs get -j "lwj.${ids%-*}.state" &&
    lwj cancel --all &&
    test_expect_code 143 lwj wait "$ids" &&
    test_line_count 2 sweep.arrived &&
    lwj jobs >out &&
    test_grep "^$ids .* 6000 cancelled$" out
'

test_expect_success 'what wait --all has seen, and what it has not, outlasts a restart' '
    test_expect_code 1 lwj start --state-dir kept sh -c "lwj submit sh -c \"exit 7\"; lwj wait --all; lwj submit sh -c \"exit 6\"" &&
    test_expect_code 6 lwj start --state-dir kept lwj wait --all &&
    lwj start --state-dir kept lwj wait --all
'

test_done
