#!/bin/sh
test_description='the suites of Hydra and joblib, and scikit-learn; `make check-adapters` runs this'
. "$(dirname "$0")/harness.sh"
PYTEST='python -m pytest -q -p no:cacheprovider --noconftest --disable-warnings'
# The workers of nested loops need room beside those of the outer one.
test_under_lwj --cores 8 --gpus 2

test_expect_success 'the suites of Hydra for launchers pass' '
    $PYTEST "$TEST_DIR/adapters/hydra_suites.py"
'

test_expect_success 'the parallel tests of joblib pass' '
    PYTHONPATH=$TEST_DIR/adapters $PYTEST -p joblib_plugin --pyargs joblib.test.test_parallel -k lwj
'

test_expect_success 'a search of scikit-learn spreads over the GPUs' '
    test_prints "0 1" python "$TEST_DIR/adapters/search.py" &&
    test_prints 2 python -c "import lwj; print(len(lwj.jobs(name=\"search\", state=\"succeeded\")))"
'

test_done
