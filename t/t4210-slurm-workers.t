#!/bin/sh
test_description='allocations that follow the queue, on a real Slurm with two nodes'
. "$(dirname "$0")/harness.sh"
. "$TEST_DIR/engines/common.sh"
. "$TEST_DIR/engines/workers.sh"
. "$TEST_DIR/crashes.sh"

test_have_prereq SLURM || skip_engine 'needs root and Slurm'
engine_up slurm-up SLURM_UP_PORT
lines '[instance]' "interface = 'lo'" >config.toml
export LWJ_CONFIG="$TEST_SCRATCH/config.toml"
test_under_lwj --state-dir "$TEST_SCRATCH/home"

ENGINE=slurm
engine_ids() { squeue --noheader --format=%i; }
engine_is_idle() { test_prints '' engine_ids; }
engine_kill() { scancel "$1"; }
engine_shows() { scontrol show job && for id in $(engine_ids); do scontrol write batch_script "$id" -; done; }
invitation_of() {
    set -- "$(squeue --noheader --format=%Z --jobs "$1")/invitation"
    test_prints 600 stat -c %a "$1" && cat "$1"
}

test_expect_success 'what Slurm refuses, lwj workers add refuses with its words' '
    test_refused "nvalid partition" lwj workers add --on slurm -T 1h --max 1 --engine-arg=--partition=none &&
    test_refused "node configuration is not available" lwj workers add --on slurm -T 1h --max 1 --gpus 5 &&
    lacks_source slurm && nothing_is_left
'

test_any_source

test_expect_success 'an allocation has a worker on each node, and srun in a task does not hang' '
    add_source -T 10m --max 1 --size 2 --cores 2 --gpus 1 --mem 1G &&
    wreckrun -N 2 -c 2 -g 1 sh -c "echo \$SLURMD_NODENAME \$CUDA_VISIBLE_DEVICES" >out &&
    test_prints "node1 0 node2 0" eval "sort out | xargs" &&
    shows " 2 +1G +1 +- +9m" &&
    test_prints "nested nested" eval "wreckrun srun echo nested | xargs"
'

test_expect_success 'an allocation waits with the reason of Slurm, and is withdrawn when no job needs it' '
    add_source -T 10m --max 1 --idle-timeout 1s --engine-arg=--hold &&
    id=$(lwj submit true) &&
    wait_until shows "^[0-9]+ +slurm +waiting .* JobHeldUser" &&
    lwj cancel $id &&
    wait_until nothing_is_left
'

test_expect_success 'a broker that is killed as it submits sends nothing twice, and lwj stop leaves nothing' '
    resumable crashing && mkdir slow &&
    lines "#!/bin/sh" "exec gated sbatch $(command -v sbatch) \"\$@\"" >slow/sbatch && chmod +x slow/sbatch &&
    PATH=$PWD/slow:$PATH lwj workers add --on slurm -T 10m --max 2 --cores 1 --no-check &&
    id=$(lwj submit gated survivor echo survived) &&
    await_gate sbatch &&
    kill_now $(broker_pid) &&
    wait_until shows submitting &&
    open_gate sbatch &&
    await_gate survivor &&
    kill_now $(broker_pid) &&
    open_gate survivor &&
    lwj wait $id &&
    test_prints survived lwj logs $id &&
    test_line_count 1 survivor.arrived &&
    test_line_count 1 sbatch.arrived &&
    allocations_are 1 &&
    lwj stop &&
    nothing_is_left
'

test_done
