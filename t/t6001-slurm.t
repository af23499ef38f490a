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

test_expect_success 'a sweep takes its parameters and its snapshot along, and brings its values back' '
    mkdir sweep && cd sweep && echo "lwj report x=\$1 \"y=\$Y\"; echo ran" >script &&
    ids=$(lwj submit --on slurm --hold --snapshot --grid x=1..2 --env "Y=y {{x}}" -O "{{x}}.log" sh script "{{x}}") &&
    echo false >script && lwj release "$ids" && lwj wait "$ids" && test_prints ran cat 2.log &&
    lwj results --json "$ids" >rows &&
    test_prints "$(lines "[{\"x\": 1, \"y\": \"y 1\"}]" "[{\"x\": 2, \"y\": \"y 2\"}]")" json_fields rows values
'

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

test_expect_success 'the variables that configure the client reach sbatch, and several clusters are refused' '
    test_refused "elsewhere" env SLURM_CLUSTERS=elsewhere wreckrun --on slurm true &&
    test_refused "elsewhere" env SBATCH_CLUSTERS=elsewhere wreckrun -S --on slurm true &&
    test_refused "authentication error" env SLURM_JWT=expired wreckrun --on slurm true &&
    for clusters in a,b all; do
        test_refused "several clusters" env SLURM_CLUSTERS=$clusters lwj submit --on slurm true || return 1
    done &&
    mkdir bin && printf "#!/bin/sh\necho \"server \$SLURM_CONF_SERVER\" >&2; exit 1\n" >bin/sbatch && chmod +x bin/sbatch &&
    test_refused "server 127.0.0.1:1" env PATH="$PWD/bin:$PATH" SLURM_CONF_SERVER=127.0.0.1:1 wreckrun --on slurm true &&
    SLURM_JWT=secret wreckrun env >out &&
    lwj info --json "$(lwj last)" >>out &&
    test_grep ! "SLURM_JWT" out &&
    nothing_is_left
'

test_expect_success 'a job waits for a drained node, but not for more nodes than its partition allows' '
    scontrol update NodeName=node2 State=DRAIN Reason=test &&
    id=$(lwj submit --on slurm -N 2 true) &&
    wait_until eval "lwj jobs $id | grep -iE \"slurm job .*(drained|NotAvail)\"" &&
    scontrol update NodeName=node2 State=RESUME &&
    lwj wait $id &&
    id=$(lwj submit --on slurm --engine-arg=--hold -N 2 true) &&
    scontrol update PartitionName=main MaxNodes=1 &&
    scontrol release "$(engine_id $id)" &&
    await_state $id failed &&
    scontrol update PartitionName=main MaxNodes=UNLIMITED &&
    field $id reason >out &&
    test_grep "would never start: Partition" out
'

test_expect_success 'a job that Slurm holds after its exit has ended, and is not left there' '
    test_expect_code 77 wreckrun --on slurm sh -c "exit 77" &&
    wait_until nothing_is_left
'

# await_warnings NAME: each of two tasks has had one. Slurm warns the nodes one by one, so a task may get two.
await_warnings() { wait_until awk '!seen[$0]++ { tasks++ } END { exit tasks < 2 }' "$1-warned.arrived"; }

test_expect_success 'a signal for the steps, or for the batch script alone, reaches each task' '
    for target in --quiet --batch; do
        id=$(lwj submit --on slurm -N 2 "$TEST_DIR/engines/warned" signal$target) &&
        await_gate signal$target 2 &&
        await_state $id running &&
        scancel --signal=USR1 $target "$(engine_id $id)" &&
        await_warnings signal$target &&
        open_gate signal$target &&
        lwj wait $id &&
        test_prints SIGUSR1 eval "lwj logs $id | uniq" || return 1
    done
'

test_expect_success 'an instance and the wreckrun that is its command outlive the warning of sbatch --signal' '
    job=$(sbatch --parsable --output=out -N 2 --time=60 --signal=USR1@600 \
        --wrap "lwj start --on slurm wreckrun -N 2 $TEST_DIR/engines/warned limit; echo exit \$?") &&
    await_gate limit 2 &&
    scontrol update JobId=$job TimeLimit=10 &&
    await_warnings limit &&
    open_gate limit &&
    wait_until engine_is_idle &&
    test_prints "SIGUSR1 exit 0" eval "uniq out | xargs"
'

test_expect_success 'scancel loses every job that runs in the allocation, for one reason' '
    cat >ending.sh <<-"END" &&
	lwj submit --hold true
	lwj submit -c 0.25 -N 2 sh -c "trap \"exit 0\" TERM; gated ending & wait"
	lwj submit -c 0.25 --array 1-3 gated ending
	lwj submit -c 0.25 --array 1-3 sh -c "trap \"exit 0\" TERM; gated ending & wait"
	lwj wait --all
	END
    job=$(sbatch --parsable --output=out -N 2 --wrap "lwj start --on slurm --state-dir $PWD/ending sh ending.sh") &&
    await_gate ending 8 &&
    scancel $job &&
    wait_until engine_is_idle &&
    lwj start --state-dir ending sh -c "lwj jobs --json >jobs.json; lwj cancel 1" &&
    json_fields jobs.json state outcome exit_code reason | uniq -c | xargs >found &&
    test_prints "1 [submitted, null, null, held until lwj release 1] 7 [failed, lost, 143, its instance was stopped]" cat found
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
