#!/bin/sh
test_description='jobs and instances on a stand-in for LSF, and what all batch engines share'
. "$(dirname "$0")/harness.sh"
. "$TEST_DIR/engines/common.sh"

export LSF_ENVDIR="$TEST_SCRATCH/lsf" PATH="$TEST_SCRATCH/lsf/bin:$PATH"
mkdir -p lsf/bin
for program in bsub bjobs bkill blaunch; do ln -s "$TEST_DIR/engines/lsf" "lsf/bin/$program"; done
test_under_lwj --state-dir "$TEST_SCRATCH/home"

ENGINE=lsf CORES=1 TWO_GPUS=2,3 KILLED=TERM_OWNER
engine_is_idle() { ! grep -E '"STAT": "(RUN|PEND|PSUSP)"' lsf/*.json; }
engine_kill() { bkill "$1"; }

test_any_engine

test_expect_success 'polls are batched, failed ones harm no job, and a cancellation waits for the engine' '
    ids=$(lwj submit --on lsf --engine-arg=-H --array 0-3 --max-running 3 true) &&
    first=${ids%-*} &&
    wait_until grep -E "^\[\"bjobs\",.*(, \"[0-9]+\"){3}\]" lsf/calls &&
    wait_until eval "lwj jobs $first | grep \"lsf job .*suspended by the user\"" &&
    lwj jobs ${ids#*-} >out &&
    test_grep "the most that --max-running allows" out &&
    touch lsf/down &&
    wait_until eval "lwj jobs $first | grep \"submitted.*LSF is down\"" &&
    lwj cancel $ids &&
    test_prints submitted field $first state &&
    rm lsf/down &&
    test_expect_code 1 lwj wait $ids &&
    test_prints cancelled field $first state &&
    nothing_is_left
'

test_expect_success 'an array job has its index and folder, and a retry is a new job of the engine' '
    lwj submit --wait --on lsf --array 7 --retries 1 sh -c "echo {{index}} \$LWJ_ARRAY_INDEX; ! mkdir tried 2>&-" >id &&
    test_prints 2 field $(cat id) attempt &&
    test_prints "7 7 7 7" eval "lwj logs $(cat id) | xargs"
'

test_expect_success 'the tasks of a cancelled job can save their work on every node' '
    id=$(lwj submit --on lsf -N 2 sh -c "trap \"echo saved; exit\" TERM; gated saving & wait") &&
    await_gate saving 2 &&
    await_state $id running &&
    lwj cancel $id &&
    await_state $id complete &&
    test_prints "saved saved" eval "lwj logs $id | xargs" &&
    test_grep ! "bkill.*\"$(engine_id $id)\"" lsf/calls &&
    nothing_is_left
'

test_expect_success 'an interrupted instance is cancelled in the engine' '
    { lwj start --on lsf --size 2 gated instance & } &&
    await_gate instance &&
    kill -TERM $! &&
    ! wait $! &&
    nothing_is_left
'

test_expect_success 'a job that reads a file leaves piped input alone' '
    echo kept >input &&
    echo unused | test_prints kept wreckrun --on lsf -i input cat
'

test_expect_success 'a job ends after its epilog, whose failure is noted, and its postscript runs' '
    id=$(lwj submit --on lsf --epilog "gated epilog false" --postscript "touch done" true) &&
    await_gate epilog &&
    open_gate epilog &&
    lwj wait $id &&
    test_prints complete field $id state &&
    field $id errors >out &&
    test_grep "the epilog exited" out &&
    test -e done
'

test_expect_success NAMESPACES 'as the first process of a container, lwj start can be stopped while it awaits the others' '
    mkdir meeting &&
    { LWJ_ALLOCATION_MEETING=first:2:$PWD/meeting unshare --pid --fork --mount-proc lwj start true & } &&
    wait_until test -e meeting/1.0 &&
    kill -TERM $(pgrep -P $!) &&
    test_expect_code 143 wait $!
'

test_expect_success 'variables for bsub do not hide the job' '
    test_prints once env BSUB_STDERR=y BSUB_QUIET=y wreckrun --on lsf echo once &&
    nothing_is_left
'

test_expect_success 'a warning that reaches only the commands of lwj is passed to the tasks' '
    id=$(lwj submit --on lsf -N 2 "$TEST_DIR/engines/warned" bkill) &&
    await_gate bkill 2 &&
    await_state $id running &&
    bkill -s USR2 "$(engine_id $id)" &&
    await_gate bkill-warned 2 &&
    open_gate bkill &&
    lwj wait $id
'

test_expect_success 'wreckrun passes a warning to its tasks, and a job shell survives one' '
    { wreckrun -n 2 "$TEST_DIR/engines/warned" local >out & } &&
    await_gate local 2 &&
    await_state "$(lwj last)" running &&
    kill -USR2 $(ps -o ppid= -p "$(head -n 1 local.arrived)") &&
    kill -USR1 $! &&
    await_gate local-warned 2 &&
    open_gate local &&
    wait $! &&
    test_prints "SIGUSR1 SIGUSR1" xargs <out
'

test_expect_success 'bulk output arrives whole' '
    seq 300000 >expected &&
    wreckrun --on lsf seq 300000 >out &&
    cmp expected out
'

test_expect_success 'a refusal, an engine that is down and a missing lwj each give one line' '
    test_refused "bsub: none: No such queue" wreckrun --on lsf --engine-arg -q --engine-arg none true &&
    test_refused "output: /dev/null/out: Not a directory" wreckrun --on lsf -O /dev/null/out true &&
    touch lsf/down &&
    test_refused "LSF is down" lwj start --on lsf true &&
    rm lsf/down &&
    printf "[engines.lsf]\npython = \"/no/python\"\n" >elsewhere.toml &&
    test_expect_code 127 env LWJ_CONFIG=elsewhere.toml wreckrun --on lsf true 2>err &&
    test_line_count 1 err &&
    test_grep "lwj is not installed where lsf job .* ran .*/no/python" err &&
    nothing_is_left
'

test_expect_success 'stopping an instance cancels its jobs on the engine' '
    lwj start --no-wait lwj submit --on lsf --engine-arg=-H true &&
    nothing_is_left
'

test_expect_success 'a -O file ends with the reason if lwj killed the job, and only then' '
    ! wreckrun --on lsf -T 0.1 -O timed-out sleep 600 &&
    wait_until grep "^lwj: job [0-9]*: reached its walltime" timed-out &&
    id=$(lwj submit --on lsf -O cancelled gated noted) && await_gate noted && lwj cancel "$id" &&
    wait_until grep "^lwj: job $id: cancelled" cancelled &&
    test_expect_code 3 wreckrun --on lsf -O failed sh -c "echo own; exit 3" && test_prints own cat failed
'

test_expect_success 'a rerun that cannot reach its engine fails as a submission does' '
    wreckrun true && id=$(lwj last) &&
    test_expect_code 1 lwj rerun "$id" --on lsf -O /dev/null/out 2>err && test_grep "Not a directory" err
'

test_expect_success 'a dry run of an array shows its commands too' '
    lwj submit --on lsf --dry-run --array 4-5 echo "{{index}}" >out &&
    test_grep "^bsub " out && test_prints "$(lines "# echo 4" "# echo 5")" tail -n 2 out
'

test_expect_success 'an allocation that fails says how to see its jobs' '
    test_expect_code 1 lwj start --on lsf --state-dir "its state" lwj submit --wait false 2>err &&
    test_grep "run lwj --state-dir .its state. jobs$" err &&
    test_refused "put it before the command, as in lwj --state-dir DIR jobs" lwj jobs --state-dir "its state"
'

test_done
