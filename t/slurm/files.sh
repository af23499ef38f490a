#!/bin/sh
# Output patterns, arrays, input and the copy of the script.
. "$TEST_DIR/slurm/lib.sh"

mkdir there && echo from a file >there/in && echo old | tee there/appended >there/emptied
printf '#!/bin/sh\necho as submitted; echo 2 >&2; echo 3; echo 4 >&2\n' >copied.sh
submit --hold copied.sh && plain=$id
echo 'echo changed' >copied.sh
scontrol write batch_script "$plain" -
scontrol release "$plain"
submit -J 'a b' -o 'p-%x-%u-%5j-%%j-%t-%a.out' -e 'p-%A-.err' --wrap 'echo out; echo err >&2' && patterned=$id
sbatch -Q -D there -i in -o appended --open-mode=append --wrap 'cat; basename "$PWD"'
sbatch -Q -D there -o emptied --wrap 'cat; echo new'
sbatch -Q -o 'back\slash-%j' --wrap 'echo literal'
printf '#!/usr/bin/env python3\nimport sys\nprint(sys.argv[1:])\n' | sbatch -Q -o python.out /dev/stdin -x y
submit -a 1-7:3 --wrap "$(variables ARRAY_TASK_ID ARRAY_TASK_MIN ARRAY_TASK_MAX ARRAY_TASK_STEP ARRAY_TASK_COUNT)
    echo \$SLURM_ARRAY_JOB_ID >\$SLURM_ARRAY_TASK_ID.id" && array=$id
submit -N 2 --ntasks-per-node 2 -o steps.out --wrap '
    srun -o step-%s-%2t-%n.out -e step-%s.err sh -c "echo out \$SLURM_PROCID; echo err >&2"
    srun -l -o labelled.out echo hello
    srun -N1 -n1 -o silent.out true
    echo piped | srun cat
    echo first | srun -l -i 0 cat'
wait_until test_prints '' squeue -h

cat "slurm-$plain.out"
for file in p-*.err p-*.out; do echo "$file: $(cat "$file")"; done | anonymous "$patterned" | sort
test -e "p-a b-$(id -un)-$(printf %05d "$patterned")-%j-0-4294967294.out" && echo padded
cat there/appended there/emptied 'backslash-%j' python.out
cat "slurm-${array}_1.out" "slurm-${array}_4.out" "slurm-${array}_7.out"
test "$(sort -u ./*.id)" = "$array" && echo one array
grep '' step-* silent.out steps.out | grep -v '^steps.out:srun: '
sort labelled.out
