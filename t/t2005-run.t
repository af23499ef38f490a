#!/bin/sh
test_description='lwj run, and the options that it shares with lwj submit'
. "$(dirname "$0")/harness.sh"
test_under_lwj --cores 4 --gpus 2

test_expect_success 'last is refused while there is no job' '
    test_refused "no job yet" lwj info last
'

test_expect_success 'lwj run passes on input, output and the exit code' '
    echo hello | test_expect_code 3 lwj run -n 2 -g 1 -l sh -c "cat; exit 3" >out 2>err &&
    test_equal "0: hello 1: hello" "$(sort out | xargs)" &&
    test_prints "lwj run: tasks [0-1]: exited with exit code 3" cat err &&
    test_prints 2 field 1 ngpus
'

test_expect_success 'it detaches, and runs inside another job' '
    id=$(lwj run -d -g 1 gated outer) && await_gate outer &&
    test_prints 0 lwj run --jobid last printenv CUDA_VISIBLE_DEVICES &&
    open_gate outer && lwj attach "$id"
'

test_expect_success '--env sets variables over those of the submitter, or alone' '
    test_prints "x=y  kept" env A=old C=kept lwj run --env A=x=y --env B= sh -c "echo \"\$A \$B \$C\"" &&
    test_prints "1 unset" env C=kept lwj run --skip-env --env A=1 sh -c "echo \$A \${C-unset}" &&
    lwj submit --wait --array 1-2 --env "SEED={{index}}" sh -c "test \$SEED = \$LWJ_ARRAY_INDEX"
'

test_expect_success '--cwd is where tasks start, and where their files go' '
    mkdir there &&
    lwj submit --wait --cwd there -O said printenv PWD &&
    test_prints "$PWD/there" cat there/said &&
    lwj workers list && test_refused "no folder .$PWD/absent." lwj submit --cwd absent true &&
    test_refused "no folder .$PWD/absent." lwj submit --snapshot --cwd absent true &&
    lwj submit --hold mkdir later && lwj submit --after last --cwd later touch made &&
    lwj release --all && lwj wait --all && test -e later/made
'

test_expect_success 'times may be written as for Slurm, or in several units' '
    lwj run -T 1:30:00 true && test_prints 5400 field "$(lwj last)" walltime &&
    lwj run -T 1h30m true && test_prints 5400 field "$(lwj last)" walltime
'

test_expect_success 'a job and an instance take the same words for GPUs and cores' '
    lwj run --gpus 2 --cores 3 true && lwj info last --json >info &&
    test_prints "[2, 3]" json_fields info ngpus ncores &&
    test_prints 0,1,2 lwj start -g 3 -c 1 lwj run -g 3 printenv CUDA_VISIBLE_DEVICES
'

test_expect_success 'among IDS, last is the whole of the newest array' '
    ids=$(lwj submit --hold --array 1-3 true) &&
    child=$(lwj submit --after last true) &&
    test_prints "$ids" field "$child" after &&
    lwj cancel last && await_state "$child" cancelled &&
    lwj release "$ids" && lwj wait "$ids"
'

test_expect_success '--name cannot rename a job that is run again' '
    test_refused "selects jobs here" lwj rerun 1 -J new
'

test_done
