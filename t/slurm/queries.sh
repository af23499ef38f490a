#!/bin/sh
# Selections, formats, arrays' ids and dependencies.
. "$TEST_DIR/slurm/lib.sh"

submit -J runs -N 2 --ntasks-per-node 2 -c 2 --mem=1G --gres=gpu:2 -t 1-2:03 -A lab --comment='a b' --nice=5 \
    --wrap 'until test -e go; do sleep 0.1; done; exit 1' && runs=$id
await "$runs" RUNNING
submit -J array -H -a 1-3,7,9%2 --mem-per-cpu=100 --wrap true && array=$id
submit -J always --mem=1500M -d "afterany:$runs" --wrap true && always=$id
submit -J if-not-ok --mem=2G -d "afternotok:$runs" --wrap true && if_not_ok=$id
submit -J if-ok --mem=2G -d "afterok:$runs" --kill-on-invalid-dep=yes --wrap true && if_ok=$id
submit -J runs --mem=2G -d singleton --wrap 'test -e go' && second=$id
wait_until eval 'test "$(squeue -h -o %r | grep -c Dependency)" = 4'

squeue -S j,t -o 'x %.10j|%4j|%T %t %r %D %C %c %m %l %a %k %b %K %u %U %g %P %y %q'
squeue -n runs -t R -O 'Name:6,State:.9,NumTasks:|,cpus-per-task,BatchFlag:3x,Requeue,RestartCnt,TimeLimit'
squeue -j "$array" | tr -s ' ' | anonymous "$array"
squeue -h -r -n array -o '%i %F- %K' | anonymous "$array"
squeue -h -j "${array}_7" -o %i | anonymous "$array"
squeue -h -A lab -u "$(id -un)" -p main -o %j
squeue -h -n nothing
scontrol show job "$runs" |
    grep -oE '\b(JobName|UserId|Account|JobState|Reason|Requeue|BatchFlag|TimeLimit|Num[A-Za-z]*|CPUs/Task|MinMemoryNode|StdIn|TresPerNode)=[^ ]*'
sinfo -p main -h -o '%R %a %l %D %c %m %t %T %C %F %A'
sinfo -p main -N -O PartitionName,CPUs,Memory:.8,Nodes
scontrol show hostnames 'n[08-10,3],login,r[1-2]c[1-2]' | xargs
scontrol show hostlist n1,n2,n3,n5,login,g08,g09,g10

scontrol update JobId="$runs" TimeLimit=90 && squeue -h -j "$runs" -o %l
scontrol update JobId="$runs" TimeLimit=-30 && squeue -h -j "$runs" -o %l
scancel "${array}_[2-3]" "${array}_9" && squeue -h -j "$array" -o %i | anonymous "$array"
scancel -n array -t PENDING && squeue -h -n array
scontrol hold "$if_not_ok" && squeue -h -j "$if_not_ok" -o %T && scontrol release "$if_not_ok"
touch go
await "$if_ok" CANCELLED && await "$if_not_ok" COMPLETED && await "$second" COMPLETED && await "$always" COMPLETED
submit -J needless -d "afternotok:$second" --kill-on-invalid-dep=yes --wrap 'touch needless' && await "$id" CANCELLED
squeue -h -t all -n runs,always,if-ok,if-not-ok,needless -S j,T -o '%j %T %t'
test ! -e needless
