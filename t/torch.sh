#!/bin/sh
test_description='PyTorch and Lightning on the CPU with gloo; `make check-torch` runs this'
. "$(dirname "$0")/harness.sh"
. "$TEST_DIR/crashes.sh"
. "$TEST_DIR/workers.sh"
export GLOO_SOCKET_IFNAME=lo
# The GPUs are only declared, so this keeps PyTorch from a host's real ones.
PYTHON='env CUDA_VISIBLE_DEVICES= python'
test_under_lwj --size 2 --cores 2 --gpus 2

test_expect_success 'four tasks on two ranks learn one model' '
    wreckrun -N 2 -n 4 -o exit-on-error $PYTHON "$TEST_SOURCE/examples/train.py" >out &&
    seq -f "task %g of 4 learned 2.00 -3.00 0.50" 0 3 >expected &&
    sort out | test_cmp expected -
'

test_expect_success 'Lightning on two ranks gives each task its own rank' '
    wreckrun -N 2 -n 4 -o exit-on-error $PYTHON "$TEST_DIR/torch/fit.py" 2 2 >out &&
    printf "rank %d of 4 on node %d: sum 6\n" 0 0 1 0 2 1 3 1 >expected &&
    sort out | test_cmp expected -
'

test_expect_success 'in a lone task with several GPUs, Lightning starts its own processes' '
    wreckrun -g 2 $PYTHON "$TEST_DIR/torch/fit.py" 1 2 >out &&
    printf "rank %d of 2 on node 0: sum 1\n" 0 1 >expected &&
    sort out | test_cmp expected -
'

test_expect_success 'torchrun in such a task uses the port of the job' '
    wreckrun -g 2 sh -c "printenv PET_MASTER_PORT; torchrun --no-python printenv MASTER_PORT" >out &&
    test_line_count 2 out && sort -u out >ports && test_line_count 1 ports
'

test_expect_success 'a script for torchrun runs as one task' '
    test_prints "task 0 of 1 learned 2.00 -3.00 0.50" wreckrun -n 1 $PYTHON "$TEST_SOURCE/examples/train.py"
'

test_expect_success 'four tasks on two workers learn one model, though rank 0 is killed as they start' '
    worker_settings && resumable login --cores 1 && lwj invite invitation &&
    worker a --cores 2 --gpus 2 && worker b --cores 2 --gpus 2 &&
    id=$(lwj submit -n 4 -g 1 -o exit-on-error gated training $PYTHON "$TEST_SOURCE/examples/train.py") &&
    await_gate training 4 && kill_now "$(broker_pid)" && open_gate training && lwj wait "$id" &&
    lwj info "$id" >info && test_grep "attempt 1 .*workers a, b" info &&
    seq -f "task %g of 4 learned 2.00 -3.00 0.50" 0 3 >expected &&
    lwj logs "$id" | sort | test_cmp expected -
'

test_done
