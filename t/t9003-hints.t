#!/bin/sh
test_description='hints for the mistakes and questions of a new user'
. "$(dirname "$0")/harness.sh"
test_under_lwj --gpus 0

test_expect_success 'a command with swapped letters, or from another system, gets ours' '
    test_refused "did you mean get" kvs gte a &&
    test_refused "use lwj run" lwj srun true &&
    test_refused "whole instance; to end a job, use lwj cancel 1$" lwj stop 1 &&
    test_refused "use lwj jobs" lwj queue
'

test_expect_success 'an option written as for Slurm gets ours' '
    test_refused "out.log.; for an output file, use -O" lwj submit -o out.log true
'

test_expect_success 'a command that is not found says how to write it' '
    : >train.py &&
    test_expect_code 127 wreckrun train.py 2>err &&
    test_grep "in this folder, say .\./train.py" err &&
    test_expect_code 127 wreckrun "python train.py" 2>err &&
    test_grep "put sh -c before it" err
'

test_expect_success 'a failure in an array leads to its index and its output' '
    test_expect_code 1 on_terminal "lwj submit --wait -J sweep --array 6-7 test {{index}} = 6" >out &&
    test_grep "with lwj logs $(lwj last)" out &&
    lwj jobs --failed --name sweep >out &&
    test_grep " sweep\[7\]$" out
'

test_expect_success 'on a terminal only, logs says that a job waits' '
    id=$(lwj submit --hold true) &&
    on_terminal "lwj logs $id" >out &&
    test_grep "job $id is waiting" out &&
    lwj logs "$id" >out 2>&1 &&
    test_line_count 0 out
'

test_expect_success 'on a terminal only, logs says why a job has no more output' '
    id=$(lwj submit --hold true) && lwj cancel "$id" &&
    on_terminal "lwj logs $id" >out &&
    test_grep "^lwj logs: job $id: cancelled" out &&
    lwj logs "$id" >out 2>&1 &&
    test_must_be_empty out
'

test_expect_success 'a long reason is folded to fit a terminal, and only there' '
    test_expect_code 127 wreckrun -J fold "python train.py" &&
    on_terminal "stty cols 90 && NO_COLOR=1 lwj jobs --name fold" >wide &&
    test_grep "^ {40,}.*before it" wide &&
    test_grep ! ".{92}" wide &&
    on_terminal "stty cols 60 && NO_COLOR=1 lwj jobs --name fold" >narrow &&
    test_grep "^ {4}rank 0" narrow &&
    test_grep ! ".{62}" narrow &&
    lwj jobs --name fold >out &&
    test_line_count 2 out
'

test_expect_success 'lwj alone says where to begin' '
    test_expect_code 1 lwj 2>err &&
    test_grep "^Run and watch jobs:" err &&
    test_equal "run submit jobs" "$(grep -A 3 "^Run and watch" err | awk "NR > 1 { print \$1 }" | xargs)"
'

test_done
