#!/bin/sh
test_description='input: stdin for every task, routes, and bulk'
. "$(dirname "$0")/harness.sh"

test_under_lwj --cores 4

# What the tasks of a labelled `cat` print, in one line.
read_by() { echo typed | wreckrun -l "$@" cat | sort | xargs; }

test_expect_success 'stdin is copied to every task' '
    test_prints "0: typed 1: typed" read_by -n2
'

test_expect_success 'empty stdin ends at once, and so does that of a submitted job' '
    : | wreckrun -n2 cat &&
    wreckrun cat </dev/null &&
    lwj submit --wait cat
'

test_expect_success '-i routes stdin and files, and the first match wins' '
    echo filed >file &&
    test_prints "1: typed" read_by -n3 -i 1 &&
    test_prints "0: filed 1: filed" read_by -n2 -i file &&
    test_prints "0: typed 1: filed 2: filed" read_by -n3 -i "-:0;file:all" &&
    test_prints "0: filed 2: filed" read_by -n3 -i "file:0,2;none;stdin:*" &&
    test_prints "" read_by -n2 -i none
'

test_expect_success 'stdin that no task reads is left alone' '
    echo typed | { wreckrun -i none true && cat; } >out &&
    test_prints typed cat out
'

test_expect_success 'a missing file fails the job' '
    test_expect_code 1 wreckrun -n2 -i missing.txt cat 2>err &&
    cat >expected <<-END &&
	rank0: Error: input: missing.txt: No such file or directory
	wreckrun: job $(lwj last) failed
	END
    test_cmp expected err
'

test_expect_success 'a FIFO is refused, for it would read as empty before its writer came' '
    mkfifo fifo &&
    test_expect_code 1 wreckrun -i fifo cat 2>err &&
    test_grep "input: fifo is a pipe; .*stdin" err
'

test_expect_success 'a job ends though its input does not' '
    test_prints y eval "yes | wreckrun head -n 1" &&
    mkfifo open &&
    wreckrun true <>open
'

test_expect_success 'input waits for a job that waits' '
    { echo patient | wreckrun --hold cat >out 2>err & } &&
    wait_until grep waiting err &&
    lwj release $(lwj last) &&
    wait $! &&
    test_prints patient cat out
'

test_expect_success 'after -d, stdin stays open for attach' '
    id=$(wreckrun -d cat </dev/null) &&
    test_prints later eval "echo later | lwj attach $id"
'

test_expect_success 'a task that reads late holds up no other, and misses nothing' '
    head -c 12000000 /dev/urandom >noise &&
    cat >late <<-\END &&
	if test "$FLUX_TASK_RANK" = 0; then cmp noise - && touch late.open; else gated late cmp noise -; fi
	END
    wreckrun -n2 sh late <noise
'

test_expect_success '200 MB pass through cat unchanged, in bounded memory, and the broker answers meanwhile' '
    head -c 10000000 noise >ten &&
    half() { cat ten ten ten ten ten ten ten ten ten ten; } &&
    send() { half && touch half-sent && half && gated sent true; } &&
    { send | sh -c "echo \$\$ >client; exec wreckrun cat" | cksum >sum & } &&
    wait_until test -e half-sent &&
    lwj jobs >jobs &&
    test_grep cat jobs &&
    await_gate sent &&
    shell=$(wreckrun sh -c "echo \$PPID") &&
    for pid in $(cat client) $shell $(lwj getattr broker.pid); do
        awk "/^VmHWM/ { print \"$pid\", \$0; exit \$2 > 100000 }" /proc/$pid/status || return 1
    done &&
    open_gate sent &&
    wait $! &&
    { half && half; } | cksum | test_cmp - sum
'

test_done
