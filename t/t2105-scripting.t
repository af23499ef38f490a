#!/bin/sh
test_description='what scripts, and users of Slurm and Docker, type at the queue'
. "$(dirname "$0")/harness.sh"
test_under_lwj --cores 4 --gpus 2

test_expect_success 'with no job, lwj jobs -q prints nothing' '
    test_prints "" lwj jobs -q
'

test_expect_success 'an array takes steps and a limit, as for Slurm' '
    lwj submit --wait --array "0-10:5,3,4-5%2" sh -c "echo {{index}} >>indexes" &&
    test_equal "0 3 4 5 10" "$(sort -n indexes | xargs)" &&
    test_prints 2 field 1 max-running &&
    test_refused "%2 and --max-running" lwj submit --array 1-4%2 --max-running 3 true &&
    for bad in 1-4:0 1-4: 1-4%x %2 1-4:2:2 "[]"; do
        test_refused "--array takes" lwj submit --array "$bad" true || return 1
    done &&
    test_refused "500000000000 jobs are more than" lwj submit --array 1-1000000000000:2 true
'

test_expect_success 'lwj submit --json and lwj jobs -q give ids to programs' '
    lwj submit --json --hold -J held --array 1-3 true >out &&
    test_prints "[\"6-8\", 6, 8, 3]" json_fields out ids first last count &&
    test_prints "$(seq 8)" lwj jobs -q &&
    test_prints "$(seq 6 8)" lwj jobs -q --name held
'

test_expect_success 'a bare lwj status sums up the instance' '
    lwj submit -g 1 -c 0.5 gated busy && await_gate busy &&
    lwj status >out &&
    test_grep "^Jobs: +1 running, 3 waiting, 5 ended$" out &&
    test_grep "^Free: +3.5 of 4 cores, .* 1 of 2 GPUs$" out &&
    test_grep "^Last to end: job [1-5] .*exit code 0$" out
'

test_expect_success 'a wait that times out exits with 124, and leaves its jobs to the next' '
    test_expect_code 124 lwj wait --all --timeout 0.1 2>err &&
    test_grep "timed out after 0.1s, and the jobs carry on" err &&
    lwj cancel --name held && open_gate busy &&
    test_expect_code 1 lwj wait --all --timeout 1h 2>err &&
    test_grep "3 of 9 jobs" err
'

test_expect_success 'lwj kill takes a signal as kill does' '
    lwj submit gated nine && await_gate nine && lwj kill -9 last &&
    test_expect_code 137 lwj wait last &&
    lwj submit -J -9 gated hup && await_gate hup && lwj kill --name -9 -HUP &&
    test_expect_code 129 lwj wait last &&
    test_refused "takes a signal .*, not .99." lwj kill -99 1
'

test_expect_success 'lwj cancel says that its job has ended, and succeeds' '
    lwj cancel 1 2>err && test_grep "nothing to cancel" err &&
    lwj submit --hold true && lwj cancel last 2>err && test_must_be_empty err
'

test_expect_success '--dry-run prints the resources and commands of a submission, and records nothing' '
    last=$(lwj submit --wait true) &&
    test_prints "$(lines "# 2 jobs, each with 2 tasks, 2 cores, 0 GPUs, a walltime of 1h00m" "echo 0" "echo 5")" \
        lwj submit --dry-run -n 2 -T 1h --array 0-5:5 echo "{{index}}" &&
    lines "echo a {{index}}" "echo b" | lwj submit --dry-run --each - >out && test_grep "^echo a 0$" out &&
    test_refused "lower -c" lwj run --dry-run -c 999 true &&
    test_prints "would purge 1 job: $last" lwj purge --dry-run "$last" &&
    test_prints "$last" lwj jobs -q last
'

test_done
