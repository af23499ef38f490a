#!/bin/sh
# --signal. Slurm looks at the time limits only every 30 s.
. "$TEST_DIR/slurm/lib.sh"

cat >job.sh <<'END'
#!/bin/bash
trap 'echo the script is warned; exit 0' USR1
sh -c 'trap "echo its child is warned" USR1; while sleep 1; do :; done' &
child=$!
trap 'kill $child $step' EXIT
srun sh -c 'trap "echo the step is warned; exit 0" USR1; echo ready; while :; do sleep 1 & wait; done' &
step=$!
wait $step
echo "srun exits with $?"
END
submit -t 60 --signal=B:USR1@599 -o script.out job.sh && script=$id
submit -t 60 --signal=USR1@599 -o step.out job.sh
wait_until grep -q ready script.out && scontrol update JobId="$script" TimeLimit=10
wait_until grep -q ready step.out && scontrol update JobId="$id" TimeLimit=10
wait_until eval 'test -z "$(squeue -h)" || ! sleep 1'
grep -hE '^(the|its|srun exits) ' script.out step.out
ending "$script"
ending "$id"
