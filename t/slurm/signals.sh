#!/bin/sh
# Who gets which signal, and requeueing.
. "$TEST_DIR/slurm/lib.sh"

# It notes each signal in the file $1, and exits with 0 once there is a file $1.end.
cat >listen <<'END'
#!/usr/bin/env python3
import os, signal, sys, time
note = lambda text: print(text, file=open(sys.argv[1], "a"), flush=True)
for number in signal.SIGUSR1, signal.SIGUSR2, signal.SIGHUP, signal.SIGTERM:
    signal.signal(number, lambda number, _: note(signal.Signals(number).name))
note("ready")
while not os.path.exists(sys.argv[1] + ".end"):
    time.sleep(0.1)
END
cat >job.sh <<'END'
#!/bin/bash
srun ./listen $1.step &
./listen $1.child &
exec ./listen $1.script
END
chmod +x listen
is_ready() { test -s "$1.step" && test -s "$1.child" && test -s "$1.script"; }
heard() { wait_until grep -q "$2" "$1" || exit 1; }
finish() { touch "$1.step.end" "$1.child.end" "$1.script.end"; }

submit job.sh told && wait_until is_ready told
scancel --signal=USR1 "$id" && heard told.step USR1
scancel "$id" -b -s SIGTERM && heard told.script TERM
scancel -s HUP "$id.0" && heard told.step HUP
grep '' told.*
scancel -f -s USR2 "$id" && heard told.script USR2 && heard told.child USR2 && heard told.step USR2
finish told
await "$id" COMPLETED && ending "$id"

echo cancelled
submit job.sh cancelled && wait_until is_ready cancelled
scancel "$id" && heard cancelled.script TERM && heard cancelled.step TERM && heard cancelled.child TERM
finish cancelled
await "$id" CANCELLED
submit --wrap 'touch started; exec sleep 1000' && wait_until test -e started
scancel "$id" && await "$id" CANCELLED && ending "$id"

echo requeued
submit --no-requeue --wrap 'scontrol requeue $SLURM_JOB_ID' && await "$id" FAILED
submit -o again.out --open-mode=append --wrap 'echo run ${SLURM_RESTART_COUNT-first}
    test -n "$SLURM_RESTART_COUNT" && exit; scontrol requeue $SLURM_JOB_ID; exit 255'
# Slurm lets a requeued job wait for two minutes.
wait_until eval "has_state $id COMPLETED || { scontrol update JobId=$id StartTime=now; sleep 0.3; false; }"
without_remarks again.out
ending "$id"
