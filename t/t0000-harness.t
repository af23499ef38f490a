#!/bin/sh
test_description='the harness passes what is right and fails what is wrong'
. "$(dirname "$0")/harness.sh"

# Run the test file given on stdin, with its report in `out`.
inner() {
    { echo '. "$TEST_DIR/harness.sh"' && cat; } >inner.t &&
    sh inner.t "$@" >out 2>&1
}

# The verdicts of the last inner file, as in "ok,not ok".
verdicts() { grep -oE '^(not )?ok' out | paste -sd, -; }

test_expect_success 'tests are reported as TAP, and a failure shows its output' '
    test_expect_code 1 inner <<-\END &&
	test_expect_success first "echo quiet-\$((1 + 1))"
	test_expect_success second "echo loud-\$((1 + 1)) && false"
	test_done
	END
    test_grep "^ok 1 - first$" out &&
    test_grep "^not ok 2 - second$" out &&
    test_grep "^# +loud-2$" out &&
    test_grep ! quiet-2 out &&
    test_grep "^1\.\.2$" out
'

test_expect_success 'a broken chain and a syntax error fail, and later tests still run' '
    test_expect_code 1 inner <<-\END &&
	test_expect_success semicolon "false; true"
	test_expect_success newline "true && false
	    true"
	test_expect_success syntax "if true"
	test_expect_success fine true
	test_done
	END
    test_prints "not ok,not ok,not ok,ok" verdicts &&
    test_grep "not chained" out &&
    test_grep "does not parse" out
'

test_expect_success 'a file that ends early fails' '
    echo "test_expect_success fine true" | test_expect_code 1 inner &&
    test_grep "^Bail out.*before test_done" out
'

test_expect_success 'each check fails when it should' '
    test_expect_code 1 inner <<-\END &&
	echo a >a && echo b >b
	TEST_PATIENCE=0
	for check in "test_cmp a b" "test_equal a b" "test_grep b a" "test_grep ! a a" "test_grep ! a missing" \
	    "test_must_be_empty a" "test_line_count 2 a" "test_expect_code 2 false" "test_must_fail true" \
	    "test_must_fail no-such-program" "test_prints a echo b" "test_prints a cat a missing" \
	    "test_refused . false" "test_refused x cat m1" "test_refused m cat m1 m2" "wait_until false" \
	    "await_gate nobody" "process_is_gone $$" "test_when_finished false"; do
	    test_expect_success "$check" "$check"
	done
	test_done
	END
    test_grep ! "^ok" out &&
    test_grep "19 of 19 failed" out
'

test_expect_success 'prerequisites skip tests, and a lazy one is probed once' '
    inner <<-END &&
	test_set_prereq SET
	test_lazy_prereq LAZY "echo probed >>$PWD/probes"
	test_lazy_prereq UNUSED "echo probed >>$PWD/probes"
	test_expect_success SET,LAZY both true
	test_expect_success LAZY,MISSING one false
	test_expect_success !LAZY negated false
	test_expect_success !MISSING absent true
	test_done
	END
    test_prints "2 3" eval "awk \"/SKIP/ { print \\\$2 }\" out | xargs" &&
    test_line_count 1 probes
'

test_expect_success 'a file sees no outer instance or mask, and its scratch folder is removed' '
    (
        export FLUX_URI=outer LWJ_CONFIG=outer SLURM_JOB_ID=outer ROCR_VISIBLE_DEVICES=outer &&
        echo "env; test_done" | inner
    ) &&
    test_grep ! "=outer$" out &&
    test_grep ! "^HOME=$HOME$" out &&
    scratch=$(sed -n "s/^TEST_SCRATCH=//p" out) &&
    test -n "$scratch" && test ! -e "$scratch"
'

test_expect_success 'a daemon left behind fails the file, and is ended' '
    (
        export TEST_GRACE=0 &&
        echo "setsid sleep 1000 & echo \$! >$PWD/pid; test_done" | test_expect_code 1 inner
    ) &&
    test_grep "left behind" out &&
    process_is_gone "$(cat pid)"
'

test_expect_success 'a test that hangs is ended' '
    (
        export TEST_TIMEOUT=0.1 &&
        echo "test_expect_success hangs \"gated never\"; test_done" | test_expect_code 1 inner
    ) &&
    test_grep "^Bail out! timed out" out
'

test_expect_success 'a gate holds its tasks until it opens' '
    { gated door touch passed & } &&
    await_gate door &&
    test ! -e passed &&
    open_gate door &&
    wait $! &&
    test -e passed
'

test_done
