#!/bin/sh
test_description='a newer client is told what to do, doing it loses no job, and old stores still open'
. "$(dirname "$0")/harness.sh"
. "$TEST_DIR/crashes.sh"
test_at_exit 'lwj stop --force'

# From now on, each Python that starts here has these in place of what is installed.
patched_install upgrade && PATH=$PWD/upgrade/bin:$PATH
# They are in a file of their own, for Python may miss that a module was rewritten within a second.
cat >upgrade/patch.py <<'END'
import os, lwj, lwj.wire
with open(os.path.dirname(__file__) + "/installed") as file:
    if words := file.read().split():
        lwj.__version__ = words[0]
        lwj.wire.PROTOCOL += int(words[1])
END
install() { echo "$@" >upgrade/draft && mv upgrade/draft upgrade/installed; }
: >upgrade/installed

test_expect_success 'after an upgrade, one line gives the remedy' '
    test_prints 1 lwj submit gated work sh -c "echo done; exit 3" &&
    test_prints 2 lwj submit --after-any 1 touch waited &&
    await_state 1 running &&
    install 99.0.0 0 &&
    test_refused "cannot serve lwj .99.0.0.; lwj restart hands all its jobs" lwj submit true &&
    test_refused "2 jobs are active" lwj stop
'

test_expect_success 'the remedy loses no job' '
    lwj restart >out 2>&1 && test_must_be_empty out &&
    test_prints 99.0.0 lwj getattr version &&
    open_gate work &&
    test_expect_code 3 lwj wait 1-2 &&
    test_prints done lwj logs 1 &&
    test_line_count 1 work.arrived && test -e waited
'

test_expect_success 'shells of three versions run side by side, and each spools the output that it began to' '
    test_when_finished "install 99.0.0 0" &&
    resumable three --size 2 --cores 4 && test_when_finished "unset FLUX_URI" &&
    first=$(shell_of 0) && lwj drain 0 &&
    for version in 1 2; do
        lwj submit sh -c "$(counting "count$version")" && wait_until test -s "count$version.shell" &&
            install "99.$version.0" 0 && lwj restart || return 1
    done &&
    lwj restart && lwj submit sh -c "echo \$PPID >count3.shell" && lwj wait 4 &&
    sort -u count?.shell >shells && test_line_count 3 shells &&
    check_count 3 count2 && wait_until all_are_gone count2.shell && ! process_is_gone "$first" &&
    check_count 2 count1 && wait_until all_are_gone count1.shell && wait_until process_is_gone "$first"
'

test_expect_success 'an older client is served' '
    install 98.10.1 0 &&
    test_prints 2 lwj last
'

test_expect_success 'lwj stop reaches an instance of any protocol' '
    uri=$(lwj start --detach) &&
    install 98.10.1 1 &&
    test_refused "cannot serve.*lwj stop ends it" env FLUX_URI=$uri lwj jobs &&
    FLUX_URI=$uri lwj stop &&
    : >upgrade/installed
'

# t/unit/test_busy_store.py opens the other sample.
for store in "$TEST_DIR"/stores/format-*[0-9]; do
    test_expect_success "a store of ${store##*/}, with jobs in every state, is taken up" '
        rm -rf old && cp -R "$store" old &&
        FLUX_URI=$(lwj start --detach --cores 8 --state-dir old) && export FLUX_URI &&
        test_when_finished "lwj stop --force; unset FLUX_URI" &&
        ! lwj wait 2-14 &&
        lwj jobs --all --json >jobs.json &&
        json_fields jobs.json id name state exit_code | sort -k1.2n >found &&
        cat >wanted <<-END &&
	[1, "reserved", "reserved", null]
	[2, "complete", "complete", 3]
	[3, "failed", "failed", 127]
	[4, "cancelled", "cancelled", 1]
	[5, "runrequest", "failed", 1]
	[6, "starting", "failed", 1]
	[7, "sync", "failed", 1]
	[8, "running", "failed", 1]
	[9, "completing", "failed", 1]
	[10, "submitted", "complete", 0]
	[11, "array", "complete", 4]
	[12, "array", "complete", 5]
	[13, "lines", "complete", 0]
	[14, "lines", "complete", 6]
	[15, "held", "submitted", null]
	END
        test_cmp wanted found &&
        test_prints "from the past" lwj logs 2 &&
        test_prints hello lwj logs 10 &&
        test_prints 42 kvs get link &&
        test_prints 16 lwj submit true
    '
done

test_expect_success 'there is such a store of the present format' '
    test -d "$TEST_DIR/stores/format-$(python3 -c "from lwj_broker.storage.store_file import FORMAT; print(FORMAT)")"
'

test_done
