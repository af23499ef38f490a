#!/bin/sh
test_description='output and input of tasks on other ranks'
. "$(dirname "$0")/harness.sh"

# Rank 3 lies below rank 1, which merges the output of the two.
printf '[output]\nlimit = "1M"\n[instance]\nfanout = 2\n' >config.toml
test_under_lwj --size 4 --cores 1 --config config.toml

seq 1000000 >numbers

test_expect_success 'every rank reads stdin and is heard' '
    test_prints "0: hi 1: hi 2: hi 3: hi" eval "echo hi | wreckrun -N4 -l cat | sort | xargs"
'

test_expect_success 'bulk passes both ways, whole and in order, to a slow reader and to a file' '
    { wreckrun -N4 -l -O copy cat <numbers | gated slow cat >out & } &&
    wait_until test -s copy &&
    open_gate slow &&
    wait $! &&
    for file in out copy; do
        for task in 0 1 2 3; do sed -n "s/^$task: //p" $file | cmp numbers - || return 1; done
    done
'

test_expect_success 'a job with no task on rank 0 has output and files' '
    wreckrun -w running gated rank0 &&
    test_prints 1 wreckrun -O "far/{{taskid}}" -E far/silent lwj getattr rank &&
    test_prints 1 cat far/0 &&
    test_must_be_empty far/silent
'

test_expect_success 'it fails if its file cannot be made' '
    test_must_fail wreckrun -O far/0/below gated never 2>err &&
    test_grep "output: far/0/below: Not a directory" err &&
    test_prints failed kvs get -j lwj.$(lwj last).state &&
    open_gate rank0
'

test_expect_success 'a file ends with why the job was ended, once, whichever rank knows' '
    { test_expect_code 3 wreckrun -N4 -O why -o exit-on-error sh -c "
        test \$FLUX_TASK_RANK = 3 && gated crash true && exit 3
        trap \"echo saved; exit\" TERM; gated ready & wait" 2>err & } &&
    await_gate ready 3 && open_gate crash && wait $! &&
    test_prints "$(lines saved saved saved "lwj: job $(lwj last): task 3 exited with exit code 3")" cat why
'

test_expect_success 'a client of another rank attaches too' '
    test_prints nested eval "echo nested | lwj exec -r 2 wreckrun cat"
'

test_done
