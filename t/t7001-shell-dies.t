#!/bin/sh
test_description='a job shell that is killed, alone or with its broker or its machine'
. "$(dirname "$0")/harness.sh"
. "$TEST_DIR/crashes.sh"

cat >scatter <<'END'
#!/bin/sh
# Leaves one orphan that only its tag gives away, and one that only its environment does.
(setsid env -i sleep 1000 & echo $! >>"$1.arrived")
(setsid bash -c 'ulimit -Sx unlimited && exec gated "$0"' "$1" &)
exec gated "$1"
END
cat >survivors <<'END'
#!/bin/sh
# Prints the state of each listed process that is alive.
while read -r pid; do grep -s '^State:.[^Z]' "/proc/$pid/status"; done <"$1"
exit 0
END
chmod +x scatter survivors

# rewrite_shells DIR FIELD VALUE: make a state folder look as if its instance had run elsewhere.
rewrite_shells() {
    python3 - "$@" <<'END'
import sqlite3, sys
from lwj import wire
from lwj.messages.launch import ShellId
folder, name, value = sys.argv[1:]
with sqlite3.connect(f"{folder}/store.sqlite") as store:
    for rank, packed in store.execute("SELECT * FROM shells").fetchall():
        shell = ShellId._make(wire.unpack(packed))._replace(**{"boot": "an earlier one", name: value})
        store.execute("REPLACE INTO shells VALUES (?, ?)", (rank, wire.pack(shell)))
END
}

test_expect_success 'its tasks and their orphans are dead before their GPU is given to the next job' '
    resumable alone --cores 2 --gpus 1 &&
    { wreckrun -g 1 ./scatter lone 2>said & } && await_gate lone 3 &&
    next=$(lwj submit -g 1 ./survivors lone.arrived) &&
    broker=$(broker_pid) && kill_now "$(shell_pid)" &&
    test_expect_code 1 wait $! && test_grep "the job shell of rank 0 on .* died" said &&
    lwj wait "$next" && test_prints "" lwj logs "$next" &&
    test_prints "$broker" broker_pid
'

test_expect_success 'a job that kills its shell as it starts retries, and its reader follows it' '
    resumable retried &&
    { wreckrun --retries 2 sh -c "echo \$\$ >>killers
        test \$(wc -l <killers) = 3 && exec gated last echo done
        kill -9 \$PPID; exec sleep 1000" >out & } &&
    await_gate last && head -n 2 killers >earlier && all_are_gone earlier &&
    open_gate last && wait $! && test_prints done cat out
'

test_expect_success 'jobs that it had not begun are queued again, in an instance that cannot resume too' '
    FLUX_URI=$(FLUX_URI= lwj start --detach --cores 1) && export FLUX_URI &&
    test_when_finished "lwj stop --force" &&
    lwj submit --array 1-200 sh -c "echo {{index}} >>indexes; test {{index}} != 100 || gated middle" &&
    await_gate middle && shell=$(shell_pid) && kill -STOP "$shell" &&
    wreckrun -d -I sh -c "echo 201 >>indexes" && kill_now "$shell" &&
    test_expect_code 1 lwj wait 1-202 &&
    test_prints "$(seq 201)" sort -n indexes && test_prints \"failed\" info_field 100 state
'

test_expect_success 'an instance that ran as a job dies with all of its own tasks' '
    resumable outer --cores 2 &&
    id=$(lwj submit lwj start wreckrun ./scatter inner) && await_gate inner 3 &&
    kill_now "$(shell_pid)" &&
    test_expect_code 1 lwj wait "$id" && all_are_gone inner.arrived
'

test_expect_success 'another rank gets a new shell, and only the jobs that were on it fail' '
    resumable tree --size 2 --cores 3 &&
    near=$(lwj submit -c 2 gated near) && await_gate near &&
    far=$(lwj submit -c 2 gated far) && await_gate far &&
    wide=$(lwj submit -N 2 gated wide) && await_gate wide 2 &&
    kill_now "$(parent_of "$(cat far.arrived)")" &&
    await_state "$far" failed && await_state "$wide" failed && all_are_gone far.arrived wide.arrived &&
    info_field "$wide" reason >reason && test_grep "job shell of rank 1 on .* died" reason &&
    wreckrun -N 2 true && open_gate near && lwj wait "$near"
'

test_expect_success 'output from another rank reaches its reader through a new shell of rank 0' '
    resumable relayed --size 2 --cores 1 &&
    lwj submit gated filler && await_gate filler &&
    { wreckrun sh -c "gated remote echo hello; gated linger" >out & } && await_gate remote &&
    kill_now "$(shell_pid)" && await_state 1 failed &&
    open_gate remote && wait_until grep hello out && open_gate linger && wait $!
'

test_expect_success 'when both die, the next command clears up, and tells begun jobs from the others' '
    unset FLUX_URI && test_when_finished "lwj stop --force" &&
    begun=$(lwj submit ./scatter both) && await_gate both 3 &&
    broker=$(broker_pid) && shell=$(shell_pid) && kill -STOP "$shell" &&
    unbegun=$(wreckrun -d -I ./survivors both.arrived) &&
    kill_now "$broker" "$shell" &&
    lwj wait "$unbegun" && test_prints "" lwj logs "$unbegun" &&
    info_field "$begun" reason >reason && test_grep "job shell of rank 0 on .* died" reason
'

test_expect_success 'a copy of a state folder leaves the tasks of the original alone' '
    resumable original &&
    lwj submit gated original && await_gate original &&
    broker=$(broker_pid) && kill -STOP "$broker" && cp -r original copy && kill -CONT "$broker" &&
    test_expect_code 1 lwj start --state-dir copy true &&
    none_is_gone original.arrived && open_gate original && lwj wait --all
'

test_expect_success 'after a reboot, jobs that may have started say so, and the others run' '
    resumable rebooted --cores 2 &&
    lwj submit gated boot && await_gate boot && await_state 1 running &&
    broker=$(broker_pid) && shell=$(parent_of "$(cat boot.arrived)") && kill -STOP "$shell" &&
    lwj submit touch doubtful && lwj submit touch waiting &&
    kill_now "$(cat boot.arrived)" "$broker" "$shell" && rewrite_shells rebooted boot other &&
    resumable rebooted --cores 2 &&
    test_expect_code 1 lwj wait --all && test -e waiting && test ! -e doubtful &&
    test_prints "\"it was running when $(uname -n) went down\"" info_field 1 reason &&
    test_prints "\"it may have started when $(uname -n) went down\"" info_field 2 reason &&
    open_gate boot && lwj rerun --failed && lwj wait --all && test -e doubtful
'

test_expect_success 'a state folder resumes on another host, at a smaller size' '
    resumable moved --size 2 --cores 1 &&
    lwj submit -N 2 gated host && await_gate host 2 && await_state 1 running &&
    lwj submit -N 2 true && lwj submit true &&
    kill_now "$(broker_pid)" "$(broker_of 1)" "$(shell_pid)" "$(shell_of 1)" $(cat host.arrived) &&
    rewrite_shells moved host node17 &&
    resumable moved --cores 1 && lwj wait 3 &&
    test_prints "\"it was running when the instance was lost on node17\"" info_field 1 reason &&
    info_field 2 reason >reason && test_grep "waiting for a node that can hold it: .*2 nodes" reason &&
    lwj stop --force && resumable moved --size 3 --cores 1 && lwj wait 2
'

test_expect_success 'a shell that dies during lwj stop leaves no task' '
    printf "[jobs]\nkill-grace = 1000\n" >patient.toml &&
    resumable stopping --config patient.toml &&
    lwj submit sh -c "trap \"touch told\" TERM; echo \$\$ >pid; until test -e go; do sleep 0.05; done" &&
    wait_until test -s pid && shell=$(shell_pid) &&
    { lwj stop --force & } && wait_until test -e told &&
    kill_now "$shell" && wait $! && all_are_gone pid
'

test_expect_success 'a shell that is stuck is given up, with or without a new broker, and its tasks are killed' '
    lines "instance.silence = 2" "jobs.kill-grace = 1" >stuck.toml &&
    resumable stuck --size 2 --cores 1 --config stuck.toml &&
    for crash in no yes; do
        id=$(lwj submit -N 2 gated stuck$crash) && await_gate stuck$crash 2 &&
        kill -STOP "$(shell_of 1)" && { test $crash = no || kill_now "$(broker_pid)"; } &&
        ! lwj wait "$id" && test_prints lost field "$id" outcome && all_are_gone stuck$crash.arrived &&
        wreckrun -N 2 true || return 1
    done
'

test_expect_success 'ranks keep their tasks while rank 0 is too busy to speak' '
    patched_install slow && cat >slow/patch.py <<-"END" &&
	import sys, time
	if "lwj_broker" in sys.orig_argv:
	    from lwj_broker.job.queries import listings
	    size = listings._page_size
	    listings._page_size = lambda rows: time.sleep(3) or size(rows)
	END
    echo "instance.silence = 1" >busy.toml && PATH=$PWD/slow/bin:$PATH resumable busy --size 2 --config busy.toml &&
    lwj submit -N 2 gated busy && await_gate busy 2 &&
    began=$(date +%s) && lwj jobs && test $(($(date +%s) - began)) -ge 2 &&
    open_gate busy && lwj wait 1
'

test_done
