#!/bin/sh
test_description='examples/train.py on the CPU with gloo; `make check-torch` runs this'
. "$(dirname "$0")/harness.sh"
export GLOO_SOCKET_IFNAME=lo
test_under_lwj --size 2 --cores 2 --gpus 0

test_expect_success 'four tasks on two ranks learn one model' '
    CUDA_VISIBLE_DEVICES= wreckrun -N 2 -n 4 -o exit-on-error python "$TEST_SOURCE/examples/train.py" >out &&
    seq -f "task %g of 4 learned 2.00 -3.00 0.50" 0 3 >expected &&
    sort out | test_cmp expected -
'

test_done
