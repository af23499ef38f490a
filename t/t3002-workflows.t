#!/bin/sh
test_description='Dependencies, retries and lwj rerun'
. "$(dirname "$0")/harness.sh"

test_under_lwj --cores 4 --mem 1G

# flaky FILE N: fails until it has run N times.
cat >flaky <<'EOF'
#!/bin/sh
echo "run $(echo >>"$1" && wc -l <"$1")"
test "$(wc -l <"$1")" -ge "$2"
EOF
chmod +x flaky

test_expect_success '--after waits for every parent' '
    one=$(lwj submit gated one) && two=$(lwj submit gated two) &&
    children=$(lwj submit --array 1-2 --after "$one" --after "$two" true) &&
    open_gate one && lwj wait "$one" &&
    test_prints "waiting for job $two to succeed" field "${children%-*}" reason &&
    open_gate two && lwj wait "$children" &&
    wreckrun --after "$children" true
'

test_expect_success 'a failure ends all descendants, held ones too, but not --after-any' '
    parent=$(lwj submit gated fails sh -c "exit 3") &&
    child=$(lwj submit --hold --after "$parent" touch ran) &&
    grandchild=$(lwj submit --after "$child" touch ran) &&
    cleanup=$(lwj submit --after-any "$parent,$grandchild" true) &&
    open_gate fails && lwj wait "$cleanup" &&
    test_prints cancelled field "$child" state &&
    test_prints "its parent, job $parent, failed with exit code 3" field "$child" reason &&
    test_prints "its parent, job $child, was cancelled" field "$grandchild" reason &&
    test_expect_code 1 wreckrun --after "$parent" touch ran 2>said &&
    test_grep "job $parent, failed" said &&
    test ! -e ran
'

test_expect_success 'a cancelled child stays cancelled, and its siblings run' '
    parent=$(lwj submit --hold true) &&
    lwj submit --array 1-3 --after "$parent" sh -c "echo {{index}} >>siblings" &&
    lwj cancel $((parent + 2)) && lwj release "$parent" &&
    lwj wait $((parent + 1)) $((parent + 3)) &&
    test_equal "1 3" "$(sort siblings | xargs)"
'

test_expect_success 'a chain of 1500 ends with its head' '
    python -c "
import lwj.client, lwj.job.submitter as submitter
with lwj.client.connect() as client:
    job = {\"hold\": True}
    for _ in range(1500):
        job = {\"after\": submitter.submit(client, {\"cmdline\": [\"true\"], **job})[\"first\"]}
" &&
    tail=$(lwj last) && lwj cancel $((tail - 1499)) &&
    test_prints cancelled field "$tail" state
'

test_expect_success 'a job cannot be made to wait for a later one' '
    first=$(lwj submit --hold true) && second=$(lwj submit --after "$first" true) &&
    test_refused "only for earlier jobs" kvs put "lwj.$first.after=\"$second\"" &&
    lwj cancel "$first"
'

test_expect_success 'a retry keeps its id and its output, and children wait for the last attempt' '
    id=$(lwj submit --hold --retries 5 ./flaky thrice 3) &&
    child=$(lwj submit --after "$id" true) &&
    lwj release "$id" && lwj wait "$child" &&
    test_prints 3 field "$id" attempt &&
    test_equal "run 1 run 2 run 3" "$(lwj attach "$id" | xargs)"
'

test_expect_success 'retries run out, and wreckrun follows them' '
    test_expect_code 1 wreckrun --retries 1 ./flaky twice 9 >out &&
    test_equal "run 1 run 2" "$(xargs <out)"
'

test_expect_success 'a cancelled job is not retried' '
    id=$(lwj submit --retries 3 gated cancelled) && await_gate cancelled &&
    lwj cancel "$id" && test_expect_code 143 lwj wait "$id" &&
    test_prints 1 field "$id" attempt
'

test_expect_success 'a job that is retried while another runs inside it leaves nothing allocated' '
    id=$(lwj submit --retries 1 gated host ./flaky hosting 2) && await_state "$id" running &&
    step=$(wreckrun -d --jobid "$id" gated step </dev/null) && await_gate step &&
    open_gate host && lwj wait "$id" && test_expect_code 137 lwj wait "$step" &&
    lwj resources >table && test_grep "up +4/4 " table
'

test_expect_success 'after running out of memory, a retry has twice as much, up to the node' '
    cat >hog <<-\EOF &&
	import os, sys, time
	if not os.path.exists(sys.argv[1]):
	    open("hogged", "w").close()
	    kept = b"x" * (120 << 20)
	    time.sleep(600)
	EOF
    id=$(lwj submit --wait --mem 60M --retries 2 python hog hogged) &&
    test_prints 2 field "$id" attempt &&
    test_prints $((120 << 20)) field "$id" mem &&
    test_prints $((90 << 20)) lwj start --mem 90M sh -c \
        "lwj submit --wait --mem 60M --retries 1 python hog never >&2; kvs get lwj.1.opts.mem"
'

test_expect_success 'rerun --failed repeats only the failures, with their indexes' '
    ids=$(lwj submit --array 10-14 sh -c "echo \$LWJ_ARRAY_INDEX >>indexes; test -e fixed -o \$(({{index}} % 2)) = 0") &&
    test_expect_code 1 lwj wait "$ids" && touch fixed && rm indexes &&
    last=${ids#*-} &&
    test_prints $((last + 1))-$((last + 2)) lwj rerun --failed "$ids" --wait &&
    test_equal "11 13" "$(sort indexes | xargs)" &&
    test_prints "" lwj rerun --failed $((last + 1))
'

test_expect_success 'a second rerun --failed repeats only what still fails, once' '
    ids=$(lwj submit -J mend --array 0-1 test -e "mended{{index}}") &&
    test_expect_code 1 lwj wait "$ids" &&
    last=$(lwj last) &&
    touch mended0 &&
    test_expect_code 1 lwj rerun --failed --name mend --wait &&
    lwj jobs "$last" >out &&
    test_grep "run again as job $((last + 2))$" out &&
    test_expect_code 1 lwj rerun --failed --name mend --wait >out &&
    test_prints $((last + 3)) cat out &&
    test_prints $((last + 4)) lwj rerun --failed "$ids" --hold &&
    test_prints "" lwj rerun --failed --name mend &&
    lwj cancel $((last + 4))
'

test_expect_success 'rerun keeps lines, folder and environment, and takes overrides' '
    mkdir there && printf "%s\n" "echo a\$WORD >>lines" "echo b\$WORD >>lines" >commands &&
    ids=$(cd there && WORD=x lwj submit --wait --mem 100M -T 1h --each ../commands) &&
    again=$(WORD=y lwj rerun "${ids#*-}" --mem 200M --wait) &&
    test_equal "ax bx bx" "$(sort there/lines | xargs)" &&
    test_prints $((200 << 20)) field "$again" mem &&
    test_prints 3600 field "$again" walltime
'

test_expect_success 'an array whose limit was updated on the way is run again as one, under the new limit' '
    ids=$(lwj submit --array 1-3 --max-running 1 --hold true) &&
    lwj cancel "${ids%-*}" && lwj update "$ids" --max-running 2 && lwj cancel "$ids" &&
    again=$(lwj rerun "$ids" --wait) &&
    test_prints "${again%-*}" field "${again#*-}" array &&
    test_prints 2 field "${again%-*}" max-running
'

test_expect_success 'a GPU model does not keep a job from running again without GPUs' '
    printf "[defaults]\ngpu-model = \"A100\"\n" >model.toml &&
    id=$(LWJ_CONFIG=$PWD/model.toml lwj submit --wait true) &&
    LWJ_CONFIG=$PWD/model.toml lwj rerun "$id" --wait &&
    test_refused "asks for no GPU" lwj rerun "$id" --gpu-model T4
'

test_expect_success 'a workflow that is run again keeps its order' '
    parent=$(lwj submit test -e mended) && child=$(lwj submit --after "$parent" true) &&
    test_expect_code 1 lwj wait "$child" && touch mended &&
    lwj rerun --failed "$parent" "$child" --wait &&
    test_prints $((child + 1)) field $((child + 2)) after
'

test_expect_success 'a rerun that cannot run in part records nothing' '
    small=$(lwj submit --wait true) && wide=$(lwj submit --wait -n 4 true) &&
    test_refused "4 tasks x 512M = 2G" lwj rerun "$small" "$wide" --mem 512M &&
    test_prints "$wide" lwj last &&
    held=$(lwj submit --hold true) &&
    test_refused "job $held is submitted, so it cannot be run again" lwj rerun "$held"
'

test_expect_success 'holds, parents, limits, priorities and attempts survive a restart' '
    cat >before <<-\EOF &&
	lwj submit --hold --retries 1 ./flaky restarted 2
	lwj submit --after 1 --array 1-3 --max-running 3 sh -c "printf {{index}} >>resumed"
	lwj update 4 --priority 1 --max-running 1
	EOF
    lwj start --cores 4 --state-dir kept sh -e before &&
    lwj start --cores 4 --state-dir kept sh -c "kvs get -j lwj.1.reason lwj.2.reason >reasons; lwj release 1" &&
    test_grep "^held" reasons && test_grep "^waiting for job 1" reasons &&
    test_prints 312 cat resumed
'

test_expect_success 'after a lost rank, the retry waits out the silence' '
    printf "[instance]\nsilence = \"1h\"\n" >patient.toml &&
    cat >lose <<-\EOF &&
	lwj submit gated rank0
	lwj submit --retries 1 gated rank1
	until test -s "$TEST_SCRATCH/rank1.arrived"; do sleep 0.05; done
	kill -9 "$(lwj exec -r 1 lwj getattr broker.pid)"
	until test "$(kvs get lwj.2.attempt)" = 2; do sleep 0.05; done
	kvs get -j lwj.2.reason >lost
	lwj cancel --all
	EOF
    lwj start --size 2 --cores 1 --config patient.toml timeout 120 sh -e lose &&
    test_grep "^attempt 1 was lost with its rank; retrying in (1h00m|5[0-9]m)" lost
'

test_expect_success 'a child that is run again waits for the rerun that an earlier command made of its parent' '
    parent=$(lwj submit -J maker sh -c "test -e repaired && gated maker touch model") &&
    child=$(lwj submit -J reader --after "$parent" test -e model) &&
    ! lwj wait "$parent" "$child" && touch repaired &&
    again=$(lwj rerun "$parent") && child=$(lwj rerun --failed "$parent" "$child") &&
    lwj jobs "$child" >out && test_grep "waiting for job $again to succeed" out &&
    open_gate maker && lwj wait --name reader && lwj wait --name maker
'

test_expect_success 'rerun --failed passes over what its user cancelled, and runs no child without it' '
    parent=$(lwj submit --hold true) && child=$(lwj submit --after "$parent" touch orphan) &&
    lwj cancel "$parent" &&
    again=$(lwj rerun --failed "$parent" "$child") && test_prints "$again" field "$child" rerun-as &&
    ! lwj wait "$again" && test ! -e orphan && test_must_fail kvs get "lwj.$parent.rerun-as"
'

test_expect_success 'a wait that is under way judges a job by a rerun that comes meanwhile' '
    lwj submit -J judged --array 1-2 sh -c "test {{index}} = 1 && gated judged || test -e redone" &&
    wait_until eval "lwj jobs -q --name judged --failed | grep ." &&
    { lwj wait --name judged & } && touch redone && lwj rerun --name judged --failed --wait &&
    open_gate judged && wait $!
'

test_expect_success 'jobs that hold all cores and wait for their own sub-jobs are named as a deadlock' '
    test_when_finished "lwj stop --force; FLUX_URI=$FLUX_URI" && FLUX_URI=$(lwj start --detach --rm --cores 2) &&
    lwj submit --array 1-2 gated nest wreckrun true && await_gate nest 2 && open_gate nest &&
    wait_until eval "lwj jobs | grep \"a deadlock.* jobs 1-2\""
'

test_expect_success 'selections by name or state go by the latest run, in rerun, logs and status' '
    ids=$(lwj submit -J healed --array 1-2 sh -c "test {{index}} = 1 || cat healed") && ! lwj wait "$ids" &&
    echo well >healed && lwj rerun --name healed --state failed --wait &&
    test_prints "" lwj rerun --name healed --state failed &&
    test_prints "" lwj logs --name healed --failed &&
    lwj logs healed >out 2>err && test_grep "well$" out && test_must_be_empty err &&
    lwj status --name healed && test_expect_code 1 lwj status "$ids" &&
    lwj jobs >out && test_grep "^$ids .* 1 succeeded, 1 failed .1 run again.$" out &&
    again=$(lwj rerun --name healed --wait) && lwj jobs -q "$again" >out && test "$(wc -l <out)" = 2
'

test_done
