#!/bin/sh
# Begin times, and the dependencies that are more than a wait for the end.
. "$TEST_DIR/slurm/lib.sh"

submit -J late --begin=2035-01-31T08:00 --wrap true && late=$id
submit -J soon --begin=now+2 --wrap true && soon=$id
submit -J held -H --wrap 'until test -e go; do sleep 0.1; done; exit 1' && held=$id
submit -J started -d "after:$held" --wrap 'touch go' && started=$id
submit -J either -d "afterok:$late?afternotok:$held" --wrap true && either=$id
submit -J any-id -d "afterany:$late:$held?afterok:$late" --wrap true && any_id=$id
submit -J both -d "afterany:$late,afternotok:$held" --wrap true && both=$id
wait_until eval 'test "$(squeue -h -o %r | grep -c Dependency)" = 4'
squeue -h -n late -o '%T %r %S'

scontrol update job "$held" TimeLimit=5 && scontrol release "$held"
await "$started" COMPLETED && await "$either" COMPLETED && await "$any_id" COMPLETED && await "$soon" COMPLETED
squeue -h -t all -n late,soon,held,started,either,any-id,both -S j -o '%j %T'
scancel "$both" "$late"
