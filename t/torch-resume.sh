#!/bin/sh
test_description='the script of the guide to checkpoints resumes; `make check-torch` runs this'
. "$(dirname "$0")/harness.sh"
test_under_lwj --cores 1

sed -n '/^```python$/,/^```$/p' "$TEST_SOURCE/docs/guides/checkpoints.md" | grep -v '^```' >train.py
starts() { test "$(lwj logs "$1" | grep -c '^starting')" = "$2"; }
steps() { lwj logs "$1" | sed -n "s/^$2 at step \([0-9]*\).*/\1/p" | xargs; }

test_expect_success 'it goes on where a warning and a preemption stopped it, and learns the model' '
    id=$(lwj submit -T 2h --signal USR1@1h --timeout-retries 1 --preemptible --grace 5m python train.py 30000) &&
    wait_until starts "$id" 1 &&
    lwj run --priority 1 true &&
    wait_until starts "$id" 2 &&
    lwj drain 0 && lwj update "$id" -T 3601 &&
    wait_until test_prints 3 field "$id" attempt && lwj update "$id" -T 2h && lwj undrain 0 &&
    lwj wait "$id" &&
    lwj history "$id" >history && test_grep " preempted " history && test_grep " timeout " history &&
    test_equal "0 $(steps "$id" saved)" "$(steps "$id" starting) 30000" &&
    lwj logs "$id" >log && test_grep "^saved at step 30000: \[2.0, -3.0\]" log
'

test_done
