#!/bin/sh
# Steps divide their job's CPUs and GPUs, and wait for each other.
. "$TEST_DIR/slurm/lib.sh"

cat >job.sh <<'END'
#!/bin/bash
#SBATCH -N 1 -n 2 --gres=gpu:2 --mem=2G
. "$TEST_DIR/checks.sh"
one='srun --exact -n 1 --gres=gpu:1 --mem=200M'
for name in a b; do
    $one sh -c "echo \$CUDA_VISIBLE_DEVICES >$name.gpu; until test -e $name.go; do sleep 0.1; done" &
    wait_until test -s $name.gpu
done
squeue -h -s -j "$SLURM_JOB_ID" -o '%i %j' | sed "s/^$SLURM_JOB_ID/ID/" | sort
$one sh -c 'test -e b.go && echo the third has $CUDA_VISIBLE_DEVICES' 2>third.err &
third=$!
srun --overlap -n 1 --mem=200M sh -c 'echo overlapping $CUDA_VISIBLE_DEVICES'
touch b.go
wait $third
touch a.go
wait
cat a.gpu b.gpu
srun --gpus-per-task=1 sh -c 'echo task $SLURM_PROCID has $CUDA_VISIBLE_DEVICES' | sort
srun -n 1 --gres=none sh -c 'echo $SLURM_STEP_GPUS no GPUs'
END
run -o out job.sh
without_remarks out

submit -N 2 -o nodes.out --wrap 'srun -N 1 -n 1 -r 1 sh -c "echo \$SLURM_NODEID \$SLURM_STEP_NUM_NODES"
    srun sh -c "echo \$SLURM_NODEID" | sort; touch ready; sleep 1000'
wait_until test -e ready
srun --jobid "$id" --overlap -N 2 -n 2 sh -c 'echo from outside, $SLURM_JOB_ID-' | anonymous "$id"
without_remarks nodes.out
scancel "$id"
await "$id" CANCELLED
