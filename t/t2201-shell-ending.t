#!/bin/sh
test_description='how jobs end: signals, walltimes, leftovers, memory limits and epilogs'
. "$(dirname "$0")/harness.sh"
printf '[jobs]\nkill-grace = 0.3\n' >brief.toml
printf '[jobs]\nkill-grace = 1000\n' >patient.toml
test_under_lwj --size 2 --cores 2 --gpus 1 --mem 4G --config brief.toml

cat >stubborn.py <<'EOF'
import os, signal, sys, time
signal.signal(signal.SIGTERM, signal.SIG_IGN)
os.setsid()
with open(sys.argv[1] + ".arrived", "w") as file:
    print(os.getpid(), file=file)
time.sleep(1000)
EOF

# hog.py MEGABYTES PROCESSES CMD...: touch that much, fork so that all share it, then run CMD.
cat >hog.py <<'EOF'
import os, subprocess, sys, time
memory = b"x" * (int(sys.argv[1]) << 20)
for _ in range(int(sys.argv[2]) - 1):
    if not os.fork():
        time.sleep(1000)
sys.exit(subprocess.call(sys.argv[3:]))
EOF

test_expect_success 'the job ends with its last task, though a child keeps stdout open' '
    wreckrun -O log sh -c "sleep 1000 & echo \$!" >pid 2>err && process_is_gone "$(cat pid)"
'

test_expect_success 'stderr, the record and the file tell of that child' '
    field "$(lwj last)" errors >errors &&
    for place in err errors log; do test_grep "killed 1 leftover process \(sleep\)" $place || return 1; done
'

test_expect_success 'a daemon that hides is killed with its job, and only with its job' '
    hide="(setsid env -i sleep 1000 & echo \$! >\$0)" &&
    id=$(lwj submit sh -c "$hide; gated hidden" kept) && await_gate hidden &&
    wreckrun sh -c "$hide" killed && process_is_gone "$(cat killed)" && ! process_is_gone "$(cat kept)" &&
    open_gate hidden && lwj wait "$id" && process_is_gone "$(cat kept)"
'

test_expect_success 'so is one that resets the limit which marks it' '
    wreckrun bash -c "ulimit -S -x hard; sleep 1000 & echo \$!" >pid && process_is_gone "$(cat pid)"
'

test_expect_success 'after a cancel, a grandchild that ignores SIGTERM is dead before its GPU is reused' '
    id=$(lwj submit -N 2 -g 1 sh -c "sh -c \"python3 stubborn.py deep\$FLUX_TASK_RANK; :\"; :") &&
    await_gate deep0 && await_gate deep1 &&
    next=$(lwj submit -g 1 sh -c "for pid in \$(cat deep?.arrived); do ! kill -0 \$pid || exit; done") &&
    lwj cancel "$id" && lwj wait "$next"
'

test_expect_success 'a program whose wrapper dies of the signal still has the grace period to save its work' '
    cat >saver <<-\EOF &&
	trap "gated saving touch saved; exit" TERM
	gated working & wait
	EOF
    lwj start --config patient.toml sh -c "
        . \"\$TEST_DIR/checks.sh\"
        lwj submit sh -c \"echo \\\$\\\$ >wrapper; sh saver; :\" && await_gate working && lwj cancel 1 &&
        await_gate saving && wait_until process_is_gone \$(cat wrapper) && lwj jobs && open_gate saving" &&
    test -e saved
'

test_expect_success 'ending a nested instance by force ends its tasks too' '
    id=$(lwj submit lwj start sh -c "lwj getattr broker.pid >inner; wreckrun python3 -c \"
import os; print(os.getppid(), file=open(\\\"shell\\\", \\\"w\\\"), flush=True)
os.system(\\\"python3 stubborn.py nested; :\\\")\"") && await_gate nested &&
    await_state "$id" running &&
    kill -STOP "$(cat inner)" && kill -KILL "$(cat shell)" &&
    lwj kill -s KILL "$id" && test_expect_code 137 lwj wait "$id" &&
    process_is_gone "$(cat nested.arrived)" && process_is_gone "$(cat inner)"
'

test_expect_success 'a signal reaches the tasks of every rank, and they may carry on' '
    id=$(lwj submit -N 2 sh -c "trap \"exec gated got\" USR1; gated ready & wait") && await_gate ready 2 &&
    await_state "$id" running &&
    lwj kill -s USR1 "$id" && await_gate got 2 && open_gate got && lwj wait "$id"
'

test_expect_success 'a shell that has just had a warning signal drops that one, and no other' '
    id=$(lwj submit "$TEST_DIR/engines/warned" repeat) && await_gate repeat && await_state "$id" running &&
    kill -USR1 $(ps -o ppid= -p "$(cat repeat.arrived)") &&
    lwj kill -s USR1 "$id" && lwj kill -s USR2 "$id" &&
    await_gate repeat-warned && open_gate repeat && lwj wait "$id" &&
    test_prints SIGUSR2 lwj logs "$id"
'

test_expect_success 'the walltime sends SIGTERM, and SIGKILL if that is ignored' '
    plain=$(lwj submit -T 1 sleep 1000) &&
    deaf=$(lwj submit -T 1000 sh -c "trap \"\" TERM; gated deaf") && await_gate deaf &&
    lwj update --walltime 1 "$deaf" &&
    test_expect_code 143 lwj wait "$plain" && test_expect_code 137 lwj wait "$deaf" &&
    test_prints "reached its walltime of 1s" field "$plain" reason
'

test_expect_success 'the signal for the walltime can be chosen' '
    id=$(lwj submit --hold -T 1 sleep 1000) && kvs put -j "lwj.$id.walltime-signal=SIGHUP" &&
    lwj release "$id" && test_expect_code 129 lwj wait "$id"
'

test_expect_success 'exit-on-error ends the job on all ranks, with the code of the task that failed' '
    test_expect_code 3 wreckrun -N 2 -n 4 -o exit-on-error \
        sh -c "test \$FLUX_TASK_RANK != 2 || exit 3; exec sleep 1000" &&
    test_prints "task 2 exited with exit code 3" field "$(lwj last)" reason
'

test_expect_success 'only the job that passes its memory limit dies, and its reason says so' '
    modest=$(lwj submit --mem 100M python3 hog.py 20 1 gated modest) && await_gate modest &&
    greedy=$(lwj submit --mem 100M sh -c "setsid python3 hog.py 300 1 sleep 1000 & wait") &&
    test_expect_code 137 lwj wait "$greedy" && field "$greedy" reason >reason &&
    test_grep "^out of memory: its limit is 100M, and it was killed at [0-9.]+M" reason &&
    test "$(field "$greedy" peak-mem)" -ge $((100 << 20)) &&
    open_gate modest && lwj wait "$modest"
'

test_expect_success 'the limit is for all processes together' '
    test_expect_code 137 wreckrun --mem 100M sh -c "for i in 1 2 3; do python3 hog.py 50 1 sleep 1000 & done; wait"
'

test_expect_success 'pages that processes share count once' '
    id=$(lwj submit --mem 150M python3 hog.py 60 5 gated shared) && await_gate shared &&
    test_expect_code 137 wreckrun -N 2 --mem 20M python3 hog.py 40 1 sleep 1000 &&
    open_gate shared && lwj wait "$id" &&
    peak=$(field "$id" peak-mem) && test "$peak" -ge $((60 << 20)) && test "$peak" -lt $((150 << 20))
'

test_expect_success 'the record has the CPU time of all tasks, and no peak that is really that of the shell' '
    wreckrun -N 2 python3 -c "
import time
while time.process_time() < 0.1: pass" &&
    field "$(lwj last)" cpu-time | awk "{ exit \$1 < 0.19 }" &&
    wreckrun true && lwj info --json "$(lwj last)" |
        python3 -c "import json, sys; assert (json.load(sys.stdin)[\"peak_mem\"] or 0) < 5 << 20"
'

test_expect_success 'the epilog runs on each node while the job is completing, and the postscript after it' '
    note="echo \$(lwj getattr rank) \$(kvs get -j \$FLUX_JOB_KVSPATH.state)" &&
    test_expect_code 4 wreckrun -N 2 -n 4 -x "gated epilog; $note >>pre" -p "$note >>post; gated postscript" \
        sh -c "echo out; exit 4" >out 2>err &&
    test_line_count 4 out && test_grep "exited with exit code 4" err &&
    id=$(lwj last) && await_gate epilog 2 && await_state "$id" completing && test ! -e post &&
    open_gate epilog && await_gate postscript 2 && open_gate postscript &&
    test_prints "0 completing 1 completing" eval "sort pre | xargs" &&
    test_prints "0 complete 1 complete" eval "sort post | xargs"
'

test_expect_success 'an epilog that fails is noted, leaves no process and does not change the exit code' '
    id=$(lwj submit --epilog "sleep 1000 & echo \$! >pid; exit 9" true) && lwj wait "$id" &&
    process_is_gone "$(cat pid)" && field "$id" errors >errors &&
    test_grep "rank0: Error: the epilog exited with exit code 9" errors
'

test_expect_success 'cancel ends an epilog that hangs' '
    id=$(lwj submit --epilog "gated hung" true) && await_gate hung && lwj cancel "$id" && await_state "$id" complete
'

test_expect_success 'a task that fails while others run shows at once, on any rank' '
    for task in 0 1; do
        { wreckrun -N 2 sh -c "test \$FLUX_TASK_RANK != $task || exit 3; gated survivor$task" 2>err$task & } &&
        wait_until test_grep "task $task exited with exit code 3; .*-o exit-on-error" err$task &&
        lwj status last >out && test_grep "task $task exited with exit code 3" out &&
        lwj jobs >out && test_grep "running .*task $task exited with exit code 3" out &&
        open_gate survivor$task && test_expect_code 3 wait $! || return 1
    done
'

test_expect_success 'a postscript that fails shows in the record and in the logs' '
    id=$(lwj submit --wait --postscript "exit 4" true) &&
    wait_until eval "kvs get lwj.$id.errors | grep \"postscript exited with exit code 4\"" &&
    lwj logs $id 2>err && test_grep "postscript exited with exit code 4" err
'

test_done
