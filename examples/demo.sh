#!/bin/sh
# Two tasks with four GPUs each. `make demo` runs this under `lwj start --fake-gpus 8`.
# shellcheck disable=SC2016  # the tasks expand these variables
set -ev
wreckrun -n 2 -g 4 sh -c 'echo task $FLUX_TASK_RANK has $CUDA_VISIBLE_DEVICES'
kvs get "lwj.$(lwj last).ngpus"
