#!/bin/sh
test_description='jobs and instances on a real Slurm with two nodes'
. "$(dirname "$0")/harness.sh"
. "$TEST_DIR/engines/common.sh"

test_have_prereq SLURM || skip_engine 'needs root and Slurm'
engine_up slurm-up SLURM_UP_PORT
test_under_lwj --state-dir "$TEST_SCRATCH/home"

ENGINE=slurm CORES=1 TWO_GPUS=0,1 KILLED=CANCELLED
engine_is_idle() { test_prints '' squeue --noheader; }
engine_kill() { scancel "$1"; }

test_any_engine

test_expect_success 'tasks that Slurm spreads unevenly each get their own GPUs' '
    wreckrun --on slurm -n 3 -g 2 -o gpubind=per-task sh -c "echo \$FLUX_NODE_ID \$CUDA_VISIBLE_DEVICES" >out &&
    test_prints "0 0,1 0 2,3 1 0,1" eval "sort out | xargs"
'

test_expect_success 'a job waits with the reason of Slurm, and can be cancelled there but not changed' '
    blocker=$(sbatch --parsable --output=/dev/null -N 2 --gpus-per-node=4 --wrap "gated blocker") &&
    await_gate blocker &&
    id=$(lwj submit --on slurm -g 1 true) &&
    wait_until eval "lwj jobs $id | grep \"slurm job $(engine_id $id): Resources\"" &&
    test_refused "has been handed to slurm" lwj hold $id &&
    lwj cancel $id &&
    await_state $id cancelled &&
    test_prints $blocker squeue --noheader --format=%i &&
    open_gate blocker &&
    wait_until nothing_is_left
'

test_expect_success 'what Slurm refuses, or would never start, gives one line with its words' '
    test_refused "Requested node configuration is not available" wreckrun --on slurm -g 5 true &&
    test_refused "Invalid partition name" lwj submit --on slurm --engine-arg=--partition=none true &&
    test_refused "would never start: Partition" wreckrun --on slurm -N 3 true &&
    nothing_is_left
'

test_expect_success 'a flag that lacks its value, or a variable for sbatch, does not hide the job' '
    test_prints once env SBATCH_ARRAY_INX=1-2 wreckrun --on slurm --engine-arg=--comment echo once &&
    nothing_is_left
'

test_expect_success 'a name that looks like a report of Slurm, and a folder with odd characters, stay text' '
    name=$(printf "x\n   Nodes=none CPU_IDs=0 Mem=1 GRES=") &&
    for folder in "a %j" "a %j\\\\b"; do
        printf "[engines.slurm]\nfolder = \"%s\"\n" "$PWD/$folder" >odd.toml &&
        test_prints ran env LWJ_CONFIG=odd.toml wreckrun --on slurm -J "$name" echo ran || return 1
    done
'

test_expect_success 'inside an allocation, lwj start --on uses it, and a part of it is mentioned' '
    salloc --quiet -N 2 --gpus=3 sh -c "
        lwj start --on slurm lwj resources >whole &&
        lwj start --on slurm --size 1 lwj getattr size >part 2>warned &&
        lwj start true 2>>warned" &&
    test_grep "^0 .* 256M/256M +2/2 " whole &&
    test_grep "^1 .* 256M/256M +1/1 " whole &&
    test_prints 1 cat part &&
    test_prints 2 grep -c "has 2 nodes, and this instance covers 1" warned
'

test_expect_success 'without a command, lwj start --on gives a shell on the nodes' '
    echo "echo size \$(lwj getattr size)" | SHELL=sh lwj start --on slurm --size 2 >out &&
    test_grep "size 2" out &&
    wait_until nothing_is_left
'

test_done
