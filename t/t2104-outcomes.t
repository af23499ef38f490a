#!/bin/sh
test_description='what became of a job: its outcome, its attempts, its history, and requeueing'
. "$(dirname "$0")/harness.sh"
CUDA_VISIBLE_DEVICES=74,75,76,77 test_under_lwj --gpus 4

# saver NAME: a task that exits 0 at SIGTERM or SIGINT, as one does that saves a checkpoint.
cat >saver <<'END'
#!/bin/sh
trap 'exit 0' TERM INT
trap 'echo USR1' USR1
echo "attempt $LWJ_ATTEMPT"
echo $$ >>"$TEST_SCRATCH/$1.arrived"
until test -e "$TEST_SCRATCH/$1.open"; do sleep 0.05 & wait; done
END
chmod +x saver

# ending ID: the job's state, outcome and exit code.
ending() { lwj info --json "$1" >job.json && json_fields job.json state outcome exit_code | tr -d '[]",'; }
# attempts ID NAME: that member of each of its attempts.
attempts() {
    lwj info --json "$1" |
        python3 -c "import json, sys; print(*(each['$2'] for each in json.load(sys.stdin)['attempts']))"
}
kill_the_shell() { kill -KILL "$(ps -o ppid= -p "$(tail -n 1 "$1.arrived")" | tr -d ' ')"; }

test_expect_success 'the outcome is null while the job is active' '
    id=$(lwj submit ./saver active) && await_gate active &&
    test_prints null kvs get "lwj.$id.outcome" &&
    test_prints "running null null" ending "$id" &&
    open_gate active && lwj wait "$id" &&
    test_prints succeeded field "$id" outcome &&
    test_prints "complete succeeded 0" ending "$id"
'

test_expect_success 'listings show outcomes, and select by them' '
    id=$(lwj submit -J seven sh -c "exit 7") && test_expect_code 7 lwj wait "$id" &&
    lwj jobs --state failed >out && test_grep "^$id +failed +7 " out && test_line_count 2 out &&
    lwj jobs --state succeeded >out && test_grep "^1 +succeeded +0 " out && test_line_count 2 out &&
    lwj jobs --state complete >out && test_line_count 3 out
'

test_expect_success 'a job that exits 0 at its cancel is cancelled, and its child never runs' '
    id=$(lwj submit --retries 2 ./saver cancel) && child=$(lwj submit --after "$id" touch ran) &&
    await_gate cancel && lwj cancel "$id" &&
    test_expect_code 143 lwj wait "$id" "$child" &&
    test_prints "complete cancelled 143" ending "$id" &&
    test_prints "cancelled cancelled 1" ending "$child" &&
    test ! -e ran
'

test_expect_success 'under lwj compat its code is that of its tasks' '
    lwj compat flux wreck status "$id" >out && test_grep "status: complete" out &&
    test_expect_code 143 lwj status "$id" >out && test_grep "status: cancelled" out
'

test_expect_success 'one that exits 0 at its walltime has timed out' '
    id=$(lwj submit ./saver late) && await_gate late && lwj update -T 1 "$id" &&
    test_expect_code 143 lwj wait "$id" &&
    test_prints "complete timeout 143" ending "$id"
'

test_expect_success 'Ctrl-C cancels' '
    { python3 -c "import os, signal; signal.signal(2, signal.SIG_DFL); os.execvp(\"wreckrun\", [\"wreckrun\", \"./saver\", \"typed\"])" & } &&
    await_gate typed && kill -INT $! && test_expect_code 143 wait $! &&
    test_prints "complete cancelled 143" ending "$(lwj last)"
'

test_expect_success 'lwj kill fails a job with TERM or INT, but interrupts nothing with USR1' '
    for signal in TERM INT; do
        id=$(lwj submit ./saver $signal) && await_gate $signal && lwj kill -s $signal "$id" &&
        test_expect_code 143 lwj wait "$id" &&
        test_prints "complete failed 143" ending "$id" || return 1
    done &&
    id=$(lwj submit ./saver warned) && await_gate warned && lwj kill -s USR1 "$id" &&
    wait_until eval "lwj logs $id | grep USR1" && open_gate warned && lwj wait "$id"
'

test_expect_success 'a cancel that comes after the tasks have exited changes nothing' '
    id=$(lwj submit --epilog "gated epilog" true) && await_gate epilog &&
    lwj cancel "$id" && open_gate epilog && lwj wait "$id"
'

test_expect_success 'each attempt is listed with its GPUs, and the totals count them all' '
    id=$(lwj submit -g 2 --retries 2 sh -c "echo \$CUDA_VISIBLE_DEVICES; test \$LWJ_ATTEMPT = 3") &&
    lwj wait "$id" &&
    test_prints "failed failed succeeded" attempts "$id" outcome &&
    test_prints "1 1 0" attempts "$id" exit_code &&
    test_equal "$(lwj logs "$id" | xargs)" "$(attempts "$id" gpus | tr -d "[]'\''" | sed "s/, /,/g")" &&
    python3 -c "
import lwj, math, os
job = lwj.Job($id).info()
assert math.isclose(job[\"cpu_time\"], sum(each[\"cpu_time\"] for each in job[\"attempts\"]))
assert job[\"attempts\"][0][\"hosts\"] == [os.uname().nodename]
assert lwj.Job($id).outcome == \"succeeded\"" &&
    lwj timeline -o picture.svg "$id" >out && test_grep "^1 job with 3 attempts in" out
'

test_expect_success 'lwj requeue stops a job and runs it again, with no retry' '
    id=$(lwj submit --hold ./saver again) && child=$(lwj submit --after "$id" true) &&
    test_refused "is submitted, so it cannot be requeued" lwj requeue "$id" &&
    lwj release "$id" && await_gate again && lwj requeue "$id" && await_gate again 2 &&
    open_gate again && lwj wait "$id" "$child" &&
    test_prints "$(lines "attempt 1" "attempt 2")" lwj logs "$id" &&
    test_prints "cancelled succeeded" attempts "$id" outcome
'

test_expect_success 'lwj history tells all of that in order' '
    lwj history --json "$id" >events.json &&
    test_prints "submitted released started stopping cancelled requeued started succeeded" \
        eval "json_fields events.json event | tr -d \"[]\" | xargs" &&
    lwj history "$id" >out && test_grep "^[0-9-]+ [0-9:]+ +stopping +requeued by its user$" out &&
    test_refused "there is no job 999" lwj history 999
'

test_expect_success 'a job is lost with its shell, and without --requeue does not run again' '
    id=$(lwj submit gated once) && await_gate once && kill_the_shell once &&
    test_must_fail lwj wait "$id" &&
    test_prints "failed lost 1" ending "$id"
'

test_expect_success 'with --requeue it waits again at once, uses no retry, and stays lost after five losses' '
    id=$(lwj submit --requeue --retries 3 gated often) &&
    for count in 1 2 3 4 5; do await_gate often $count && kill_the_shell often || return 1; done &&
    test_must_fail lwj wait "$id" &&
    test_prints "lost lost lost lost lost" attempts "$id" outcome
'

test_expect_success 'lwj stop --force loses what runs, for one reason, and leaves the rest queued' '
    test_when_finished "lwj stop --force; FLUX_URI=$FLUX_URI" &&
    FLUX_URI=$(lwj start --detach --size 2 --cores 2 --state-dir kept) &&
    lwj submit -N 2 ./saver stopped && lwj submit gated stopped && lwj submit --requeue ./saver stopped &&
    lwj submit true && await_gate stopped 4 &&
    lwj stop --force && open_gate stopped &&
    FLUX_URI=$(lwj start --detach --size 2 --cores 2 --state-dir kept) &&
    lwj wait 3-4 &&
    for id in 1 2; do
        test_prints "failed lost 143" ending $id &&
        test_prints "its instance was stopped" field $id reason || return 1
    done &&
    test_prints "lost succeeded" attempts 3 outcome &&
    test_prints succeeded attempts 4 outcome
'

test_done
