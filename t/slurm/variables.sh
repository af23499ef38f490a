#!/bin/sh
# What a script and its steps find in their environment.
. "$TEST_DIR/slurm/lib.sh"

show=$(variables JOB_NAME JOB_ACCOUNT JOB_PARTITION JOB_USER JOB_UID NTASKS NPROCS NNODES JOB_NUM_NODES \
    TASKS_PER_NODE NTASKS_PER_NODE CPUS_PER_TASK CPUS_ON_NODE JOB_CPUS_PER_NODE MEM_PER_NODE GPUS_ON_NODE \
    PROCID LOCALID NODEID GTIDS STEP_ID STEP_NUM_TASKS STEP_NUM_NODES STEP_TASKS_PER_NODE ARRAY_TASK_ID RESTART_COUNT)
cat >job.sh <<END
#!/bin/bash
#SBATCH --job-name="two words" # a comment
# Another, and an empty line.

#SBATCH -N2 --ntasks-per-node 2 -c 2
#SBATCH --mem=1G --gres=gpu:2 --acco=lab -t 1-0
##SBATCH --nodes=5
echo "\$# [\$1] [\$2] \$ENVIRONMENT \$CUDA_VISIBLE_DEVICES \$SLURM_JOB_GPUS \${RANK-no RANK}"
#SBATCH --nodes=6
test "\$SLURM_JOB_ID \$SLURM_SUBMIT_DIR \$SLURM_TASK_PID" = "\$SLURM_JOBID \$PWD \$\$" && test -d "\$TMPDIR" && echo same
scontrol show hostnames | wc -l
$show
srun sh -c '$show' | sort
export MASTER_ADDR=mine WORLD_SIZE=9
srun -N1 -n1 sh -c 'echo \$SLURM_STEP_ID \$SLURM_NTASKS \$SLURM_NNODES \$MASTER_ADDR \$WORLD_SIZE \${RANK-}'
END
run -o out job.sh 'a  b' "it's {{index}} \$HOME"
without_remarks out

echo 'flags override variables, which override the script'
printf '#!/bin/sh\n#SBATCH -J script -A script --comment=script\n%s\n' "$(variables JOB_NAME JOB_ACCOUNT NTASKS)" >order.sh
SBATCH_JOB_NAME=variable SBATCH_ACCOUNT=variable sbatch -Q -o order.out -A flag order.sh

echo 'export'
export KEPT=kept DROPPED=dropped
listed='echo ${KEPT-} ${DROPPED-} ${ADDED-}; srun sh -c "echo step \${KEPT-} \${DROPPED-}"'
sbatch -Q -o all.out --export=ALL,ADDED=a=b --wrap "$listed"
sbatch -Q -o last.out '--export=ADDED="a,b",ALL' --wrap "$listed"
sbatch -Q -o some.out --export=KEPT,PATH --wrap "$listed"
bash -c 'greet() { echo a function; }; export -f greet; printf "#!/bin/bash\ngreet\n" | sbatch -Q -o function.out'
wait_until test_prints '' squeue -h
cat order.out all.out last.out some.out function.out
