#!/bin/sh
test_description='the commands in the README and the manual do what their pages say'
. "$(dirname "$0")/harness.sh"
. "$TEST_DIR/engines/common.sh"

test_lazy_prereq CURL 'curl --help all | grep -e --json'

run_page() { python3 "$TEST_DIR/doc_blocks.py" "$@"; }

# caught NAME LANGUAGE LINE...: a page with that one block fails.
caught() {
    local page="$PWD/$1.md" language="$2"
    shift 2
    printf '%s\n' "\`\`\`$language" "$@" '```' >"$page" &&
        test_expect_code 1 run_page "$page" 2>err &&
        test_grep "^$page:1: " err
}

test_expect_success 'a failing command, a failing job and untrue output are each caught' '
    caught command sh false true &&
    caught job sh "lwj submit false" &&
    caught output console "\$ echo one" two
'

test_have_prereq SLURM && engine_up slurm-up SLURM_UP_PORT

for page in "$TEST_SOURCE/README.md" "$TEST_SOURCE"/docs/*.md "$TEST_SOURCE"/docs/*/*.md; do
    name=${page#"$TEST_SOURCE/"}
    test_expect_success "$name" 'run_page "$page"'
    if grep -q '^<!-- needs: CURL' "$page"; then
        test_expect_success CURL "$name, with curl" 'run_page "$page" CURL'
    fi
    if grep -q '^<!-- needs: SLURM' "$page"; then
        test_expect_success SLURM "$name, on Slurm" 'test -n "$SLURM_CONF" && run_page "$page" SLURM'
    fi
done

test_done
