# shellcheck shell=sh
#
# What holds on every engine. The file that loads this sets $ENGINE, and defines:
#
#   engine_is_idle      it has no job of ours, waiting or running
#   engine_kill ID      end a job behind lwj's back
#   $CORES              how many to ask for, for each task
#   $KILLED             a pattern for the engine's words for what engine_kill does
#   $TWO_GPUS           a pattern for the mask of a job that has two GPUs

# skip_engine REASON: CI sets TEST_ENGINES=required, so that an engine cannot go untested unnoticed.
skip_engine() {
    test "${TEST_ENGINES-}" != required || { echo "Bail out! $1" && exit 1; }
    test_skip_all "$1"
}

test_lazy_prereq NAMESPACES 'unshare --pid --fork --mount-proc true'
test_lazy_prereq SLURM 'test_have_prereq ROOT,NAMESPACES && have_programs slurmctld slurmd sbatch munged pgrep ss'

# In dash, `command -v` looks at its first word only.
have_programs() {
    local program
    for program; do command -v "$program" >/dev/null || return 1; done
}

# engine_up SCRIPT PORT_VARIABLE: start t/engines/SCRIPT. It refuses ports that are in use, and test files
# take turns at starting, so that no two find the same ones free. They lie below those that jobs get as MASTER_PORT.
engine_up() {
    local try settings script="$TEST_DIR/engines/$1"
    ENGINE_DIR=$TMPDIR/engine
    test_at_exit "'$script' --down '$ENGINE_DIR'"
    for try in 1 2 3; do
        if settings=$(env "$2=$((12000 + ($$ + try * 997) % 2000 * 4))" \
            flock --close "$TEST_DIR/engines" "$script" "$ENGINE_DIR"); then
            eval "$settings"
            return
        fi
        tail -n 5 "$ENGINE_DIR"/log/* >&2
        rm -rf "$ENGINE_DIR"
    done
    echo "Bail out! $1 failed" && exit 1
}

engine_id() { field "$1" engine-id; }

nothing_is_left() { engine_is_idle && test -z "$(ls -A "$LWJ_STATE_DIR/engines" 2>/dev/null)"; }

test_any_engine() {
    test_expect_success 'a job on two nodes has its GPUs, variables, streams and exit code; its text stays text' '
        awkward=$(printf "a \"b\" '\''c'\'' %%j \$(PATH) \$\$ [1-2] \`id\`\n#BSUB -q d") &&
        test_expect_code 7 wreckrun --on $ENGINE -N 2 -c $CORES -g 2 -T 10m -l -J "$awkward" -O copy.{{taskid}} sh -c "
            echo \$FLUX_NODE_ID/\$FLUX_JOB_SIZE/\$PMI_RANK \$CUDA_VISIBLE_DEVICES
            test \$FLUX_TASK_RANK = 1 || exit 0
            printf \"%s\\\\n\" \"\$0\" >&2
            exit 7" "$awkward" >out 2>err &&
        test_line_count 2 out &&
        test_grep "^0: 0/2/0 $TWO_GPUS\$" out &&
        test_grep "^1: 1/2/1 $TWO_GPUS\$" out &&
        test_prints "$awkward" sed -n "s/^1: //p" err &&
        test_grep "task 1: exited with exit code 7" err &&
        test_grep "1/2/1" copy.1 &&
        nothing_is_left
    '

    test_expect_success 'standard input reaches every task, and the command of lwj start' '
        seq 200000 | wreckrun --on $ENGINE -n 2 -c $CORES cksum >out &&
        test_prints "$(seq 200000 | cksum && seq 200000 | cksum)" cat out &&
        echo hello | lwj start --on $ENGINE cat >out && test_prints hello cat out &&
        yes | wreckrun --on $ENGINE -c $CORES head -n 1 >out && test_prints y cat out &&
        nothing_is_left
    '

    test_expect_success 'a queued job books nothing, is listed with its id, and outlasts the broker' '
        id=$(lwj submit --on $ENGINE -c $CORES sh -c "echo before; gated restart echo after \${CUDA_VISIBLE_DEVICES:-none}") &&
        there=$(engine_id $id) &&
        await_gate restart &&
        wait_until test_prints before lwj logs $id &&
        await_state $id running &&
        lwj jobs --state running >out &&
        test_grep "^$id +running .*$ENGINE job $there" out &&
        lwj resources >out &&
        test_grep " 4/4 " out &&
        broker=$(lwj getattr broker.pid) &&
        kill -KILL $broker &&
        wait_until process_is_gone $broker &&
        wait_until lwj getattr rank &&
        open_gate restart &&
        lwj attach $id >out &&
        printf "before\nafter none\n" >expected &&
        test_cmp expected out &&
        test_line_count 1 restart.arrived &&
        test_prints $there engine_id $id &&
        nothing_is_left
    '

    test_expect_success 'an interrupted wreckrun lets its tasks save their work, and leaves nothing behind' '
        saving="trap \"touch $PWD/saved; exit 1\" TERM; gated interrupted & wait" &&
        { wreckrun --on $ENGINE -c $CORES sh -c "$saving" 2>err & } &&
        await_gate interrupted &&
        await_state "$(lwj last)" running &&
        kill -TERM $! &&
        ! wait $! &&
        test_grep "cancelled by its user" err &&
        test -e saved &&
        nothing_is_left
    '

    test_expect_success 'a job that is killed in the engine is lost, with its words' '
        id=$(lwj submit --on $ENGINE -c $CORES gated killed) &&
        await_gate killed &&
        engine_kill "$(engine_id $id)" &&
        ! lwj wait $id &&
        test_prints failed field $id state &&
        test_prints lost field $id outcome &&
        lwj info $id >out &&
        test_grep "$ENGINE job .* was ended by the engine: $KILLED" out &&
        nothing_is_left
    '

    test_expect_success 'with --requeue it is sent again, and each attempt says where it ran' '
        id=$(lwj submit --on $ENGINE -c $CORES -g 2 --requeue gated requeued printenv LWJ_ATTEMPT) &&
        await_gate requeued &&
        engine_kill "$(engine_id $id)" &&
        await_gate requeued 2 && open_gate requeued &&
        lwj wait $id &&
        test_prints 2 lwj logs $id &&
        lwj info $id >out &&
        test_grep "^attempt 1 +lost" out &&
        test_grep "^attempt 2 +succeeded .*; on .*; GPUs $TWO_GPUS" out &&
        nothing_is_left
    '

    test_expect_success 'an instance runs in one allocation, owns its share, and minds its end' '
        cat >inside <<-\EOF &&
		lwj getattr size
		wreckrun -N 2 -g 2 printenv CUDA_VISIBLE_DEVICES
		wreckrun -g 3 true 2>&1
		lwj submit -T 2h true 2>&1
		lwj submit --hold true >/dev/null
		lwj submit -T 10m sh -c "echo finished >$TEST_SCRATCH/late" >/dev/null
		exit 5
		EOF
        test_expect_code 5 lwj start --on $ENGINE --size 2 --cores 1 --gpus 2 -T 1h sh "$PWD/inside" >out 2>err &&
        test_prints 2 sed -n 1p out &&
        test_prints 2 grep -cE "^$TWO_GPUS\$" out &&
        test_grep "3 GPUs.* at most 2" out &&
        test_grep "walltime would pass the end of the allocation" out &&
        test_grep "1 job could not run" err &&
        test_prints finished cat late &&
        test_expect_code 1 lwj start --on $ENGINE lwj submit false 2>err &&
        test_grep "1 job that nobody waited for failed" err &&
        nothing_is_left
    '
}
