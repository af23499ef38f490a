#!/bin/sh
test_description='the memory in use on each GPU, which lwj top shows'
. "$(dirname "$0")/harness.sh"
. "$TEST_DIR/fake_nvml.sh"
fake_gpus '16 0 T4' '16 0 T4'
test_under_lwj

# A listing does not wait for ever for the driver, so on a slow machine it may show the last figures.
used() { lwj resources --json | sed -n 's/.*"used_memory": \(.*\),/\1/p' | xargs; }

test_expect_success 'each listing asks the driver afresh' '
    wait_until test_prints "0 0" used &&
    echo 3 >"$FAKE_NVML/1.used" &&
    wait_until test_prints "0 3145728" used
'

test_expect_success 'a GPU that does not answer has no figure' '
    echo 15 >"$FAKE_NVML/0.error" &&
    wait_until test_prints "null 3145728" used
'

test_done
