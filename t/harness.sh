# shellcheck shell=sh
#
# The harness of the shell tests, in the style of sharness. A test file is executable, and reads:
#
#   #!/bin/sh
#   test_description='what the file covers'
#   . "$(dirname "$0")/harness.sh"
#   test_under_lwj --gpus 2
#
#   test_expect_success 'a job sees its GPU' '
#       test_prints 0 wreckrun -g 1 printenv CUDA_VISIBLE_DEVICES
#   '
#   test_done
#
# It prints TAP, and takes -v (show all output), -x (trace), -i (stop at the first failure),
# --only PATTERN (run the tests whose titles match, and those that start with "setup") and --keep
# (leave the scratch folder). Tests run in this shell, so variables last from one to the next; each
# starts in $TEST_SCRATCH. $TEST_DIR is t/, and $TEST_SOURCE the checkout.

if test -z "${TEST_ROOT-}"; then
    TEST_DIR=$(cd "${TEST_DIR:-$(dirname "$0")}" && pwd)
    export TEST_DIR
    command -v lwj >/dev/null || PATH=$TEST_DIR/../.venv/bin:$PATH
    # shellcheck disable=SC3028  # Only bash sets it, and a file that was started by bash goes on under it.
    exec python3 "$TEST_DIR/supervisor.py" "${BASH:-sh}" "$0" "$@"
fi
harness_root=$TEST_ROOT
unset TEST_ROOT
TEST_SOURCE=${TEST_DIR%/*}
TEST_SCRATCH=$harness_root/scratch
export TEST_SOURCE TEST_SCRATCH
umask 022
mkdir "$TEST_SCRATCH" && cd "$TEST_SCRATCH" || exit 1

harness_count=0 harness_failures=0 harness_finished='' harness_uri='' harness_at_exit=:
harness_verbose='' harness_trace='' harness_immediate='' harness_only=''
while test $# -gt 0; do
    case $1 in
    -v) harness_verbose=yes ;;
    -x) harness_trace='set -x' ;;
    -i) harness_immediate=yes ;;
    --only) harness_only=$2 && shift ;;
    --keep) ;;
    *) echo "Bail out! unknown option '$1'" && exit 1 ;;
    esac
    shift
done

harness_exit() {
    local status=$?
    echo 'cleaning up' >"$harness_root/title"
    eval "$harness_at_exit" || status=1
    if test -z "$harness_finished"; then
        echo "Bail out! the file exited with code $status before test_done"
        status=1
    fi
    exit "$status"
}
trap harness_exit EXIT

. "$TEST_DIR/checks.sh"

# test_set_prereq NAME: from now on, tests that need NAME run.
test_set_prereq() { eval "harness_prereq_$1=yes"; }

# test_lazy_prereq NAME SCRIPT: NAME holds if SCRIPT succeeds. It runs at most once, when first needed.
test_lazy_prereq() { eval "harness_probe_$1=\$2"; }

# test_have_prereq A,!B: whether A holds and B does not.
test_have_prereq() {
    local wanted name verdict probe
    for wanted in $(echo "$1" | tr , ' '); do
        name=${wanted#!}
        eval "verdict=\${harness_prereq_$name-} probe=\${harness_probe_$name-false}"
        if test -z "$verdict"; then
            if (eval "$probe") >/dev/null 2>&1; then verdict=yes; else verdict=no; fi
            eval "harness_prereq_$name=$verdict"
        fi
        case $wanted:$verdict in !*:no) ;; !*:yes | *:no) return 1 ;; esac
    done
}

test_lazy_prereq ROOT 'test "$(id -u)" = 0'
test_lazy_prereq CC 'command -v cc'

# test_when_finished SCRIPT: run SCRIPT when this test ends, however it ends. If it fails, so does the test.
test_when_finished() { harness_cleanup="{ $1
} || harness_status=1; $harness_cleanup"; }

# test_at_exit SCRIPT: the same, for the whole file. The latest runs first.
test_at_exit() { harness_at_exit="{ $1
} || status=1; $harness_at_exit"; }

# test_under_lwj [OPTIONS]: a private instance for the rest of the file, with 4 cores unless OPTIONS say.
test_under_lwj() {
    case " $* " in *' --cores'*) ;; *) set -- --cores 4 "$@" ;; esac
    harness_uri=$(lwj start --detach --rm "$@") || exit 1
    test_at_exit "FLUX_URI='$harness_uri' lwj stop --force"
    export FLUX_URI="$harness_uri"
}

harness_run() {
    if ! (eval "harness_body() { $1
}"); then
        echo 'the test does not parse'
        return 1
    fi
    # In an unbroken chain, a first link that fails skips all the others and gives the status.
    if (eval "(exit 117) && $1") >/dev/null 2>&1; test $? != 117; then
        echo 'the commands of the test are not chained with &&'
        return 1
    fi
    eval "harness_body() { $1
}"
    harness_cleanup=:
    $harness_trace
    harness_body
    { harness_status=$? && set +x; } 2>/dev/null
    cd "$TEST_SCRATCH" && eval "$harness_cleanup"
    return "$harness_status"
}

# test_expect_success [PREREQS] TITLE SCRIPT. In a loop, write `|| return 1`: a loop's status is its last round's.
test_expect_success() {
    harness_needs=''
    if test $# = 3; then harness_needs=$1 && shift; fi
    test $# = 2 || { echo "Bail out! test_expect_success got $# arguments: check the quotes of '$1'" && exit 1; }
    harness_count=$((harness_count + 1))
    printf '%s\n' "$harness_count - $1" >"$harness_root/title"
    case $1 in setup* | *$harness_only*) ;; *) harness_needs=SELECTED ;; esac
    if test -n "$harness_needs" && ! test_have_prereq "$harness_needs"; then
        printf '%s\n' "ok $harness_count - $1 # SKIP needs $harness_needs"
        return 0
    fi
    rm -f "$harness_root/log" # an earlier test's background process may still write to it
    if harness_run "$2" >>"$harness_root/log" 2>&1; then
        printf '%s\n' "ok $harness_count - $1"
        test -z "$harness_verbose" || awk '{ print "#   " $0 }' "$harness_root/log"
    else
        harness_failures=$((harness_failures + 1))
        printf '%s\n' "not ok $harness_count - $1"
        printf '%s\n' "$2" | cat - "$harness_root/log" | awk '{ print "#   " $0 }'
        test -z "$harness_immediate" || test_done
    fi
}

# test_skip_all REASON: end a file that cannot run here.
test_skip_all() {
    harness_finished=yes
    echo "1..0 # SKIP $1"
    exit 0
}

test_done() {
    harness_finished=yes
    echo "# ${test_description-$0}: $harness_failures of $harness_count failed"
    echo "1..$harness_count"
    exit $((harness_failures > 0))
}
