#!/bin/sh
test_description='lwj jobs and lwj info'
. "$(dirname "$0")/harness.sh"
test_under_lwj --gpus 2

ids_in() { awk 'NR > 1 { print $1 }' | xargs; }
listed() { lwj jobs "$@" >out && ids_in <out; }
ESCAPE=$(printf '\033')

test_expect_success 'with no jobs there are only titles, or an empty list' '
    test_prints "ID  STATE  EXIT  TASKS  GPUS  TIME  NAME  REASON" lwj jobs &&
    test_prints "[]" lwj jobs --json
'

test_expect_success 'setup: one job has failed, one runs, and an array waits' '
    test_expect_code 3 env PASSWORD=hunter2 lwj submit --wait sh -c "exit 3" &&
    lwj submit -J train -n 2 -g 1 gated train &&
    await_state 2 running &&
    test_prints 3-5 lwj submit -J sweep --array 0-2 -g 1 sh -c "exit {{index}}"
'

test_expect_success 'the table has GPUs and reasons, and an array in one row' '
    test_prints "1 2 3-5" listed &&
    test_grep "^1 +failed +3 +1 +0 +[0-9.ms]+ +sh -c exit 3$" out &&
    test_grep "^2 +running +- +2 +2 +[0-9.ms]+ +train$" out &&
    test_grep "^3-5 +submitted +- +1 +1 +- +sweep +3 waiting; .*GPU" out
'

test_expect_success 'a selection lists each job that meets all of it' '
    test_prints "1 2 3 4 5" listed --all &&
    test_prints "1 4 5" listed 4-99 1 &&
    test_prints "3 4 5" listed --name sweep &&
    test_prints "1 2" listed --state running,complete &&
    test_prints "3" listed 1-3 --state submitted &&
    test_prints "1" listed --failed &&
    test_prints "" listed --name "%"
'

test_expect_success 'jobs --json and info --json agree' '
    lwj jobs --json 1-2 >list &&
    json_fields list id state exit_code reason ngpus >out &&
    printf "%s\n" "[1, \"complete\", 3, null, 0]" "[2, \"running\", null, null, 2]" >expected &&
    test_cmp expected out &&
    lwj info 1 --json >one &&
    test_prints "$(head -n 1 expected)" json_fields one id state exit_code reason ngpus
'

test_expect_success 'info says why a job waits, and how one ended' '
    lwj info 4 >out &&
    test_grep "^reason +.*GPU" out &&
    test_grep "^array_index +1$" out &&
    lwj info 1 >out &&
    test_grep "^cmdline +sh -c .exit 3.$" out &&
    test_grep "^exit_status +task0 exited with exit code 3$" out
'

test_expect_success 'two tasks on a node are not listed as one on each' '
    lwj info 2 --json >out &&
    test_grep "\"tasks_per_node\": null" out
'

test_expect_success 'no listing shows the environment' '
    kvs get lwj.1.environ >record &&
    test_grep hunter2 record &&
    { lwj jobs && lwj jobs --json && lwj info 1 && lwj info 1 --json; } >out &&
    test_grep ! hunter2 out
'

test_expect_success 'an array that has ended shows its counts and its highest code' '
    open_gate train &&
    test_expect_code 2 lwj wait 2-5 &&
    lwj jobs >out &&
    test_grep "^3-5 +failed +2 .* 1 succeeded, 2 failed$" out
'

test_expect_success 'colour is for terminals, and not with NO_COLOR' '
    test_grep ! "$ESCAPE" out &&
    on_terminal "lwj jobs" >out &&
    test_grep "$ESCAPE\[31mfailed" out &&
    on_terminal "NO_COLOR=1 lwj jobs" >out &&
    test_grep succeeded out &&
    test_grep ! "$ESCAPE" out
'

test_expect_success 'a name cannot steer the terminal or break a row, and need not be UTF-8' '
    name=$(printf "a\033[2J\nb\351") &&
    test_expect_code 1 lwj submit -J "$name" --wait false 2>summary &&
    lwj jobs --name "$name" >out &&
    test_line_count 2 out &&
    test_grep "a.x1b\[2J.nb" out &&
    lwj info "$(lwj last)" | cat - out summary >all &&
    test_grep ! "$ESCAPE" all
'

test_expect_success 'a long listing is whole, and ends quietly at a closed pipe' '
    lwj submit -J many --hold --array 1-1500 true &&
    lwj jobs --name many >out &&
    test_line_count 1501 out &&
    lwj jobs --name many --json >list &&
    json_fields list id >out &&
    test_line_count 1500 out &&
    lwj jobs --json 2>err | head -n 1 >out &&
    test_must_be_empty err
'

test_expect_success 'the overview keeps old jobs that are open, and says when it leaves others out' '
    python3 -c "from lwj.client import connect
from lwj.job.submitter import build_request, submit
with connect() as client:
    for _ in range(25):
        submit(client, build_request({}, [\"true\"]))" &&
    lwj wait "1507-$(lwj last)" &&
    lwj jobs >out 2>err &&
    test_prints "7-1506 $(seq 1512 1531 | xargs)" ids_in <out &&
    test_grep "--all lists" err
'

test_expect_success 'in the tree, a job with nonsense for a URI is no instance' '
    id=$(wreckrun -I -d gated plain) && test_when_finished "open_gate plain" &&
    await_state "$id" running &&
    for value in nonsense 7; do
        kvs put "lwj.$id.flux.remote_uri=$value" && test_prints "$id" listed --tree "$id" || return 1
    done
'

test_done
