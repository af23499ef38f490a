#!/bin/sh
test_description='lwj logs of several jobs, and --tail'
. "$(dirname "$0")/harness.sh"
test_under_lwj --cores 4 --gpus 0

test_expect_success 'setup: a sweep, and a job with long output' '
    lwj submit --wait -J sweep --array 1-2 sh -c "echo a{{index}}; echo b{{index}}; echo e{{index}} >&2" &&
    lwj submit --wait -J long sh -c "seq 200000; printf end"
'

test_expect_success 'each line of several jobs starts with its id, on its own stream' '
    for selection in 1-2 "1 2" sweep "--name sweep"; do
        lwj logs $selection >out 2>err &&
        test_prints "$(lines "1: a1" "1: b1" "2: a2" "2: b2")" cat out &&
        test_prints "$(lines "1: e1" "2: e2")" cat err || return 1
    done &&
    test_refused "no job is named .swep." lwj logs swep
'

test_expect_success '--tail counts the lines of each job, an unfinished one too' '
    test_prints "$(lines 199999 200000 end)" lwj logs --tail 3 long &&
    test_prints "" lwj logs --tail 0 long &&
    lwj logs long >all && lwj logs --tail 999999 long | test_cmp all - &&
    lwj run printf "x\ny" &&
    test_prints "$(lines "3: 200000" "3: end" "4: x" "4: y")" lwj logs --tail 2 3-4
'

test_expect_success '--tail -f goes on from the tail' '
    id=$(lwj submit sh -c "echo old; echo new; gated one; echo later") && await_gate one &&
    wait_until eval "lwj logs $id | grep new" &&
    { lwj logs -f --tail 1 "$id" >out & } && wait_until grep new out &&
    open_gate one && wait $! &&
    test_prints "$(lines new later)" cat out
'

test_expect_success '-f shows a later job while an earlier one still runs' '
    first=$(lwj submit -J pair sh -c "gated first; echo slow") &&
    second=$(lwj submit -J pair --hold echo quick) &&
    { lwj logs -f pair >out & } && lwj release "$second" && wait_until grep quick out &&
    open_gate first && wait $! &&
    test_prints "$(lines "$second: quick" "$first: slow")" cat out
'

test_expect_success '-f loses no line of more jobs than it follows at once' '
    ids=$(lwj submit --hold --array 1-300 echo {{index}}) &&
    { lwj logs -f last >out & } && lwj release "$ids" && wait $! &&
    test_equal "$(seq 300)" "$(cut -d " " -f 2 out | sort -n)"
'

test_expect_success 'what kept a job from starting is said as any other error' '
    test_expect_code 127 lwj run no-such-program 2>err &&
    test_grep "^lwj run: job $(lwj last): rank 0: .no-such-program.: command not found; " err &&
    lwj logs last 2>err && test_grep "^lwj logs: job $(lwj last): rank 0: " err
'

test_done
