#!/bin/sh
# How jobs and steps end, and what is refused.
. "$TEST_DIR/slurm/lib.sh"

cat >steps.sh <<'END'
#!/bin/sh
#SBATCH -n 3 -N 1 -o steps.out
srun sh -c 'exit $SLURM_PROCID'; echo highest $?
srun sh -c 'kill -KILL $$'; echo killed $?
srun -n 1 ./missing; echo missing $?
srun -n 4 true; echo too many $?
srun -n 2 -c 2 true; echo too wide $?
srun -N 2 true; echo too many nodes $?
srun --gres=gpu:1 true; echo no GPU $?
srun -n 5 --overcommit true; echo overcommitted $?
srun -K sh -c 'test $SLURM_PROCID = 0 || exec sleep 1000; exit 3' || echo ended early
exit 5
END
submit --wrap 'kill -SEGV $$' && crashed=$id
run steps.sh
without_remarks steps.out
await "$id" FAILED && ending "$id"
await "$crashed" FAILED && ending "$crashed"
run -a 0-2 --wrap 'exit $((SLURM_ARRAY_TASK_ID % 2 * 9))'

echo 'srun outside a job'
try srun -l -N 2 -n 2 sh -c 'echo $SLURM_NTASKS $SLURM_JOB_NAME $SLURM_STEP_ID; exit 4' | sort
echo input | try srun -D /usr sh -c 'cat; pwd'

echo refusals
echo 'echo no interpreter' >bare.sh
printf '#!/bin/sh\n#SBATCH --nonsense\n' >unknown.sh
for words in bare.sh unknown.sh missing.sh '-c 9 --wrap true' '--gres=gpu:5 --wrap true' '--mem=1T --wrap true' \
    '-t soon --wrap true' '-a 3-1 --wrap true' '-d soon:1 --wrap true' '--wrap true bare.sh'; do
    # shellcheck disable=SC2086
    sbatch $words 2>>complaints || echo "refused: $words"
done
try squeue -j 99999
try scontrol show job 99999
try scancel 99999
try scancel "$crashed"
try scancel -s USR1 "$crashed"
try scancel
