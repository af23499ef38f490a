#!/bin/sh
test_description='warnings, grace, retries at the walltime, and preemption within an instance'
. "$(dirname "$0")/harness.sh"
. "$TEST_DIR/crashes.sh"
test_under_lwj --gpus 4 --cores 8

# attempts JOB MEMBER: that member of each attempt.
attempts() {
    lwj info --json "$1" | python3 -c "import json, sys
print(*(each['$2'] for each in json.load(sys.stdin)['attempts']))"
}

# saver GATE: waits at the gate. At SIGUSR1 or SIGTERM it notes the signal, waits for GATE-saved and exits 0.
cat >saver <<'END'
#!/bin/sh
save() { echo "$2" >>"$1.signals" && gated "$1-saved" true; exit 0; }
trap 'save "$1" USR1' USR1
trap 'save "$1" TERM' TERM
gated "$1" true &
wait
END
chmod +x saver

# warn_now JOB: of a job with --signal USR1@1h.
warn_now() { lwj update "$1" -T 3601; }

test_expect_success 'a job that saves at its warning and exits 0 has timed out' '
    id=$(lwj submit -T 2h --signal USR1@1h ./saver a) &&
    child=$(lwj submit --after "$id" true) &&
    await_gate a && open_gate a-saved && warn_now "$id" &&
    test_expect_code 143 lwj wait "$id" &&
    test_prints USR1 cat a.signals &&
    test_prints timeout field "$id" outcome &&
    test_prints "reached its walltime of 1h00m (warned 1h00m before)" field "$id" reason &&
    test_must_fail lwj wait "$child"
'

test_expect_success 'a job that ends before its warning succeeds, and knows its deadline' '
    before=$(date +%s) &&
    deadline=$(wreckrun -T 2h --signal USR1@1h printenv LWJ_DEADLINE) &&
    test "$deadline" -ge $((before + 7200)) && test "$deadline" -le $(($(date +%s) + 7200)) &&
    LWJ_DEADLINE=1 wreckrun sh -c "test -z \"\$LWJ_DEADLINE\""
'

test_expect_success 'a program may finish saving when its wrapper has died of the warning' '
    id=$(lwj submit -T 2h --signal USR1@1h sh -c "./saver b; true") &&
    await_gate b && warn_now "$id" && await_gate b-saved &&
    control=$(lwj submit sh -c "gated b-leftover & until test -s b-leftover.arrived; do sleep 0.05; done") &&
    lwj wait "$control" &&
    test_prints running field "$id" state &&
    open_gate b-saved &&
    test_expect_code 138 lwj wait "$id" &&
    test_prints timeout field "$id" outcome
'

test_expect_success 'the end of the allocation is warned of too, and the attempt is lost' '
    LWJ_ALLOCATION_END=+7200 lwj start sh -c "wreckrun -T 1h printenv LWJ_DEADLINE; wreckrun printenv LWJ_DEADLINE" >ends &&
    test "$(($(tail -n 1 ends) - $(head -n 1 ends)))" -gt 3000 &&
    cat >late.sh <<-\END &&
	left=$(($(wreckrun printenv LWJ_DEADLINE) - $(date +%s)))
	lwj run --signal "USR1@$((left - 4))" gated never
	kvs get -j lwj.2.outcome lwj.2.reason
	END
    LWJ_ALLOCATION_END=+7200 lwj start sh late.sh >ending &&
    # On a slow machine the job may be too late to start at all.
    { grep -q "would pass the end" ending || { test_grep "^lost" ending && test_grep "time was up .warned" ending; }; }
'

test_expect_success '--timeout-retries runs a job again at its walltime, but not after a crash' '
    id=$(lwj submit -T 1s --timeout-retries 1 gated never) &&
    crash=$(lwj submit -T 1h --timeout-retries 1 false) &&
    test_expect_code 143 lwj wait "$id" "$crash" &&
    test_prints "timeout timeout" attempts "$id" outcome &&
    test_prints failed attempts "$crash" outcome
'

test_expect_success '--grace is the time from the first signal to SIGKILL' '
    id=$(lwj submit --grace 0.1s ./saver c) &&
    await_gate c && lwj cancel "$id" &&
    test_expect_code 137 lwj wait "$id" &&
    echo "jobs.kill-grace = 0.1" >quick.toml &&
    cat >graces.sh <<-\END &&
	lwj submit --grace 1h ./saver d && lwj submit ./saver e
	until test -s d.arrived && test -s e.arrived; do sleep 0.05; done
	lwj cancel 1 && lwj cancel 2
	lwj wait 2
	kvs get -j lwj.1.state >state
	lwj stop --force
	END
    { lwj start --cores 2 --config quick.toml sh graces.sh || true; } &&
    test_prints running cat state
'

test_expect_success 'a bad --signal is refused' '
    for bad in KILL@5s NOPE@5s USR1@soon B:USR1@60; do
        test_refused "signal.*such as USR1@90s" lwj submit --signal "$bad" true || return 1
    done &&
    test_refused "warn the job at its start" lwj submit -T 1m --signal USR1@60 true
'

test_expect_success 'a job of higher priority preempts the youngest, and the room is kept for it' '
    firm=$(lwj submit -g 1 gated p0) && await_gate p0 &&
    old=$(lwj submit -g 1 --preemptible gated p1) && await_gate p1 &&
    slow=$(lwj submit -g 1 --preemptible --signal USR1 --grace 1h ./saver p2) && await_gate p2 &&
    fast=$(lwj submit -g 1 --preemptible gated p3) && await_gate p3 && await_state "$fast" running &&
    test_prints true field "$fast" requeue &&
    equal=$(lwj submit -g 1 -T 1m gated p4) &&
    test_prints running field "$fast" state &&
    urgent=$(lwj submit -g 2 --priority 1 gated urgent) &&
    await_gate p2-saved && await_state "$fast" submitted &&
    test_prints USR1 cat p2.signals &&
    test_prints "waiting for the jobs that it has preempted to stop" field "$urgent" reason &&
    test_prints submitted field "$equal" state &&
    field "$fast" reason >reason && test_grep "^preempted for job $urgent; " reason &&
    open_gate p2-saved && await_gate urgent &&
    for gate in urgent p0 p1 p2 p3 p4; do open_gate $gate; done &&
    lwj wait "$firm" "$old" "$slow" "$fast" "$equal" "$urgent" &&
    test_prints succeeded attempts "$old" outcome &&
    test_prints "preempted succeeded" attempts "$slow" outcome &&
    test_prints "preempted for job $urgent None" attempts "$fast" reason
'

test_expect_success 'nothing is preempted in vain, and a change of priority counts' '
    firm=$(lwj submit -g 1 gated q0) &&
    soft=$(lwj submit -g 3 --preemptible --priority 5 gated q1) && await_gate q0 && await_gate q1 &&
    large=$(lwj submit -g 4 --priority 9 true) &&
    small=$(lwj submit -g 1 --priority 2 true) &&
    test_prints None attempts "$soft" outcome &&
    lwj update "$soft" --priority 0 &&
    lwj wait "$small" &&
    open_gate q0 && open_gate q1 && lwj wait "$firm" "$soft" "$large" &&
    test_prints "preempted succeeded" attempts "$soft" outcome
'

test_expect_success 'a broker that takes over does not signal a job that is saving again' '
    resumable taken-over --cores 1 &&
    soft=$(lwj submit --preemptible --signal USR1 --grace 1h ./saver r) && await_gate r &&
    urgent=$(lwj submit --priority 1 true) && await_gate r-saved &&
    kill_now "$(broker_pid)" &&
    # This job reaches the shell after the orders that the new broker repeats.
    shell_pid && none_is_gone r-saved.arrived &&
    open_gate r && open_gate r-saved && lwj wait "$urgent" "$soft" &&
    test_prints USR1 cat r.signals &&
    test_prints "preempted succeeded" attempts "$soft" outcome
'

test_done
