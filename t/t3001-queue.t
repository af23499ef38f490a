#!/bin/sh
test_description='Priorities, holds, limits of arrays, and lwj update'
. "$(dirname "$0")/harness.sh"

test_under_lwj --cores 4

test_expect_success 'higher priorities run first, and update changes them' '
    lwj submit -c 4 gated order &&
    for job in a:0 b:-1 c:5 d:0 e:5
    do
        lwj submit -c 4 -J "${job%:*}" --priority "${job#*:}" sh -c "printf ${job%:*} >>order" || return 1
    done &&
    lwj update --name d --priority 9 &&
    open_gate order && lwj wait --all &&
    test_prints dceab cat order
'

test_expect_success 'a held job is passed over, and keeps its place for its release' '
    blocker=$(lwj submit -c 4 gated hold) &&
    ids=$(lwj submit --array 1-4 -c 4 sh -c "printf {{index}} >>held") &&
    lwj hold "$ids" && lwj hold "$ids" && lwj release $((blocker + 3)) &&
    open_gate hold && lwj wait $((blocker + 3)) &&
    test_prints 3 cat held &&
    test_prints "held until lwj release" field "${ids%-*}" reason &&
    lwj release --all && lwj wait --all &&
    test_prints 3124 cat held
'

test_expect_success 'each job of a fast array runs once, though it is held in mid-flight' '
    ids=$(lwj submit --array 1-400 sh -c "echo {{index}} >>fast") &&
    wait_until test -s fast && lwj hold --all &&
    wreckrun -c 4 true &&
    lwj release --all && lwj wait "$ids" &&
    test_equal "$(seq 400)" "$(sort -n fast)"
'

test_expect_success '--max-running limits an array, and update moves the limit for all of it' '
    ids=$(lwj submit --array 1-5 --max-running 1 gated limit) && last=${ids#*-} &&
    await_gate limit && wreckrun true &&
    test_prints "its array is limited to 1 running (--max-running)" field $((last - 3)) reason &&
    lwj update "$last" --max-running 3 &&
    await_gate limit 3 &&
    test_prints "its array is limited to 3 running (--max-running)" field $((last - 1)) reason &&
    open_gate limit && lwj wait "$ids"
'

test_expect_success 'a limit that is set later counts the jobs that already run' '
    ids=$(lwj submit --array 1-5 gated "late{{index}}") && first=${ids%-*} &&
    lwj update "$ids" --max-running 3 &&
    open_gate late1 && lwj wait "$first" &&
    test_prints submitted field $((first + 4)) state &&
    open_gate late2 && await_gate late5 &&
    open_gate late3 && open_gate late4 && open_gate late5 && lwj wait "$ids"
'

test_expect_success 'a running job obeys its new walltime, and so does a waiting one' '
    running=$(lwj submit -T 1h gated never) && waiting=$(lwj submit --hold gated never) &&
    await_gate never &&
    lwj update "$running" "$waiting" -T 1 && lwj release "$waiting" &&
    test_expect_code 143 lwj wait "$running" && test_expect_code 143 lwj wait "$waiting" &&
    test_prints 1 field "$running" walltime
'

test_expect_success 'what cannot be held or updated is refused' '
    id=$(lwj submit gated refused) && await_state "$id" running &&
    test_refused "job $id is running, so it cannot be held" lwj hold "$id" &&
    test_refused "job 1 is complete, so it cannot be updated" lwj update 1 --priority 1 &&
    test_refused "nothing to change; give one of .*--walltime" lwj update "$id" &&
    test_refused "priority.*1\.5" lwj update "$id" --priority 1.5 &&
    test_refused "limits an array" lwj update "$id" --max-running 2 &&
    test_refused "limits the jobs of one array; use --array" lwj submit --max-running 2 true &&
    test_refused "limits the jobs of one array" lwj rerun 1 --max-running 2 &&
    test_refused "no job 9999" lwj release 9999 &&
    test_refused "no jobs given" lwj hold &&
    open_gate refused && lwj wait "$id"
'

test_expect_success 'lwj start does not wait for a held job or its child' '
    test_expect_code 1 lwj start sh -c "lwj submit --hold touch ran && lwj submit --after 1 touch ran" &&
    test ! -e ran
'

test_done
