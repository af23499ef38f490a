#!/bin/sh
test_description='wreckrun: exit codes, states, signals and ways to launch'
. "$(dirname "$0")/harness.sh"

test_under_lwj --cores 4

# Start wreckrun in the background, with its pid in $pid, its stderr in `err` and its job's id in `id`.
launch() {
    rm -f id
    FLUX_WRECKRUN_JOBID_FD=7 wreckrun "$@" 7>id >out 2>err &
    pid=$!
    wait_until test -s id
}

test_expect_success 'stdout and stderr stay apart, and success adds nothing' '
    wreckrun sh -c "echo to-out; echo to-err >&2" >out 2>err &&
    test_prints to-out cat out &&
    test_prints to-err cat err
'

test_expect_success 'the exit code is the highest, with a line for each outcome' '
    test_expect_code 3 wreckrun -n4 sh -c "exit \$((FLUX_TASK_RANK / 3 * 2 + 1))" 2>err &&
    cat >expected <<-\END &&
	wreckrun: tasks [0-2]: exited with exit code 1
	wreckrun: task 3: exited with exit code 3
	END
    test_cmp expected err
'

test_expect_success 'a signal gives 128 + N' '
    test_expect_code 137 wreckrun -n2 sh -c "kill -9 \$\$" 2>err &&
    test_prints "wreckrun: tasks [0-1]: exited with signal 9" cat err
'

test_expect_success 'a missing command gives 127, and is named once' '
    test_expect_code 127 wreckrun no-such-command 2>err &&
    test_prints 1 grep -c no-such-command err
'

test_expect_success 'bad input is refused in one line, and records no job' '
    before=$(lwj last) &&
    test_refused "no command" wreckrun -n2 &&
    test_refused "-g .*1\.5" wreckrun -g 1.5 true &&
    test_refused "-g, --gpus-per-task" wreckrun --ngpus 2 true &&
    test_refused "-w .*runing" wreckrun -w runing true &&
    test_refused "-i .*a:b" wreckrun -i a:b true &&
    test_refused /dev/fd/63 wreckrun -i /dev/fd/63 true &&
    test_refused /dev/stderr wreckrun -E /dev/stderr true &&
    test_refused "--pty .*one task" wreckrun --pty -n2 true &&
    test_refused "JOBID_FD .*99" env FLUX_WRECKRUN_JOBID_FD=99 wreckrun true &&
    test_refused "nobody serves" env FLUX_URI=local://$PWD/nothing wreckrun true &&
    test_prints "$before" lwj last
'

test_expect_success '-v shows every state, on stderr' '
    wreckrun -v true >out 2>err &&
    test_must_be_empty out &&
    test_prints "reserved submitted runrequest starting running completing complete" \
        eval "sed -En \"s/^wreckrun: [0-9]+\.[0-9]{3}s: State = //p\" err | xargs"
'

test_expect_success '-d prints the id and returns' '
    id=$(wreckrun -d gated detached) &&
    test_prints "$id" lwj last &&
    open_gate detached &&
    lwj wait "$id"
'

test_expect_success '-w returns at that state, with no output' '
    wreckrun -v -w running sh -c "echo hidden; gated awaited" >out 2>err &&
    test_must_be_empty out &&
    tail -n 1 err | grep "State = running" &&
    open_gate awaited &&
    wreckrun -w complete sh -c "cat; exit 5" &&
    test_prints 5 kvs get lwj.$(lwj last).exit_code
'

test_expect_success '-w fails if the job cannot get there' '
    test_expect_code 1 wreckrun -w running -i missing.txt true 2>err &&
    test_grep "^wreckrun: job $(lwj last) failed$" err
'

test_expect_success 'the id goes to FLUX_WRECKRUN_JOBID_FD, which tasks do not inherit' '
    FLUX_WRECKRUN_JOBID_FD=7 wreckrun sh -c "echo \${FLUX_WRECKRUN_JOBID_FD-unset}" 7>id >out &&
    test_prints "$(lwj last)" cat id &&
    test_prints unset cat out
'

for signal in INT TERM; do
    test_expect_success "SIG$signal is passed on, so that a task can save its work" '
        launch sh -c "trap \"echo saved; exit 7\" $signal; gated never-$signal & wait" &&
        await_gate never-$signal &&
        kill -$signal $pid &&
        test_expect_code 7 wait $pid &&
        test_prints saved cat out
    '
done

test_expect_success 'a signal gets through while stdout is stalled' '
    mkfifo stalled &&
    exec 8<>stalled &&
    { wreckrun sh -c "head -c 5000000 /dev/zero; gated stalled" >stalled 8>&- & } &&
    pid=$! &&
    await_gate stalled &&
    kill $pid &&
    await_state $(lwj last) complete &&
    exec 8>&- &&
    test_expect_code 141 wait $pid
'

test_expect_success 'a second signal soon after detaches' '
    launch sh -c "trap \"\" INT; gated stubborn" &&
    await_gate stubborn &&
    wait_until eval "kill -INT $pid; process_is_gone $pid" &&
    test_expect_code 130 wait $pid &&
    open_gate stubborn &&
    await_state $(cat id) complete
'

test_expect_success 'a hang-up leaves the job running' '
    launch gated hung-up echo survived &&
    await_gate hung-up &&
    kill -HUP $pid &&
    test_expect_code 129 wait $pid &&
    open_gate hung-up &&
    test_prints survived lwj attach $(cat id)
'

test_expect_success 'a closed pipe ends the job, as it would the command' '
    wreckrun yes | head -n 1 >out &&
    test_prints y cat out &&
    test_expect_code 141 lwj wait $(lwj last)
'

test_expect_success 'a job that waits says why, and a signal cancels it' '
    host=$(wreckrun -d -w running -n2 -c2 gated full) &&
    launch touch ran &&
    wait_until grep "^wreckrun: job $(cat id) is waiting: .*core" err &&
    kill $pid &&
    test_expect_code 1 wait $pid &&
    test_grep "^wreckrun: job $(cat id) was cancelled$" err &&
    ! test -e ran
'

test_expect_success '-I and --jobid run while the instance is full' '
    test_prints now wreckrun -I echo now &&
    test_prints 1 wreckrun --jobid $host sh -c "echo \$FLUX_JOB_SIZE"
'

test_expect_success '-P edits the record before the launch, and allocates nothing' '
    test_prints edited wreckrun -P "lwj.cmdline = {\"echo\", \"edited\"}" echo typed
'

test_expect_success 'an error in -P fails the job' '
    test_expect_code 1 wreckrun -P "error(\"no luck\")" touch ran 2>err &&
    test_grep "no luck" err &&
    test_grep "^wreckrun: job $(lwj last) failed$" err &&
    ! test -e ran
'

open_gate full

test_expect_success 'closed standard descriptors do no harm' '
    test_prints done wreckrun sh -c "cat; echo done" <&- &&
    wreckrun echo unseen >&- 2>&-
'

test_expect_success 'the usual path imports nothing that is slow' '
    echo hello | PYTHONPROFILEIMPORTTIME=1 wreckrun -S /bin/cat 2>imports &&
    sed -n "/lwj_cmd$/,\$p" imports >ours &&
    test_grep "lwj\.output$" ours &&
    test_grep ! "\| +(typing|re|enum|json|socket|signal|functools|contextlib|threading)$" ours
'

test_done
