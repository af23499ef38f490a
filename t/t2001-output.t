#!/bin/sh
test_description='output: whole lines, labels, files, keys, attach and logs'
. "$(dirname "$0")/harness.sh"

test_under_lwj --cores 4

test_expect_success '-l labels every line, in both streams' '
    wreckrun -l sh -c "printf \"a\n\nb\n\"; printf \"c\nd\" >&2" >out 2>err &&
    printf "0: a\n0: \n0: b\n" >expected &&
    test_cmp expected out &&
    printf "0: c\n0: d" >expected &&
    test_cmp expected err
'

test_expect_success 'lines of different tasks do not mix, on the screen or in a file' '
    cat >halves <<-\END &&
	printf "first half of $FLUX_TASK_RANK, "
	gated halves echo second half
	END
    { wreckrun -n3 -l -O halves.out sh halves >out & } &&
    await_gate halves 3 &&
    open_gate halves &&
    wait $! &&
    for task in 0 1 2; do echo "$task: first half of $task, second half" || return 1; done >expected &&
    sort out | test_cmp expected - &&
    sort halves.out | test_cmp expected -
'

test_expect_success 'nor do they when tasks write in blocks' '
    wreckrun -n4 -l seq 100000 >out &&
    seq 100000 >expected &&
    test_line_count 400000 out &&
    for task in 0 1 2 3; do sed -n "s/^$task: //p" out | cmp expected - || return 1; done
'

test_expect_success 'the prompt of a lone task shows before its line ends' '
    { wreckrun sh -c "printf \"name? \"; gated prompt" >prompt & } &&
    wait_until grep name prompt &&
    open_gate prompt &&
    wait $!
'

test_expect_success 'bytes pass unchanged, to a pipe, a file and the end of a file' '
    head -c 3000000 /dev/urandom >noise &&
    wreckrun cat noise | cmp noise - &&
    wreckrun cat noise >out &&
    wreckrun cat noise >>out &&
    cat noise noise | cmp out -
'

test_expect_success '-O copies both streams, makes its folders and fills in its name' '
    (umask 027 && wreckrun -O "logs/{{id}}/{{cmd}}.out" /bin/sh -c "echo out; echo err >&2" >out 2>err) &&
    test_prints out cat out &&
    test_prints "err out" eval "sort logs/$(lwj last)/sh.out | xargs" &&
    test_prints "750 640" eval "stat -c %a logs/$(lwj last) logs/$(lwj last)/sh.out | xargs"
'

test_expect_success '-E takes stderr apart, and {{taskid}} gives each task a file' '
    wreckrun -n2 -O "o-{{taskid}}" -E e sh -c "echo out\$FLUX_TASK_RANK; echo err >&2" >out 2>err &&
    test_prints out0 cat o-0 &&
    test_prints out1 cat o-1 &&
    test_prints "err err" xargs <e
'

test_expect_success '{{index}} gives each job of an array a file' '
    lwj submit --array 3-4 --wait -O "a-{{index}}" echo "job {{index}}" &&
    test_prints "job 3 job 4" eval "cat a-3 a-4 | xargs"
'

test_expect_success 'a silent job empties its file' '
    echo old >silent &&
    wreckrun -O silent true &&
    test_must_be_empty silent
'

test_expect_success 'a file that cannot be made fails the job before it runs' '
    test_expect_code 1 wreckrun -O silent/below touch ran 2>err &&
    test_grep "^rank0: Error: output: silent/below: Not a directory$" err &&
    mkfifo fifo &&
    test_expect_code 1 wreckrun -O fifo touch ran 2>err &&
    test_grep "output: fifo" err &&
    ! test -e ran
'

test_expect_success 'a file that the job reads is not emptied, under any name' '
    echo precious >data && ln -s data alias &&
    test_expect_code 1 wreckrun -i data -O alias cat 2>err &&
    test_grep "output: alias is also the job.s input" err &&
    test_expect_code 1 wreckrun -E data sort ./alias 2>err &&
    test_grep "output: data would be emptied, but the command names it too" err &&
    test_refused "data.* is also the standard input" wreckrun -O data cat <alias &&
    test_prints precious cat data
'

test_expect_success 'jobs that run at once share a file, a whole line at a time' '
    first=$(lwj submit -O both sh -c "echo one; gated half printf tw; gated whole echo o") &&
    wait_until grep one both &&
    second=$(lwj submit -O both gated third echo three) && await_gate third &&
    open_gate half && wait_until eval "lwj logs $first | grep tw" &&
    open_gate third && lwj wait $second && open_gate whole && lwj wait $first &&
    test_prints "one three two" xargs <both
'

test_expect_success 'a folder that is gone is not made again for the file' '
    mkdir project && id=$(cd project && lwj submit --hold -O logs/out ls) && rmdir project &&
    lwj release $id && test_expect_code 1 lwj wait $id 2>err &&
    test_grep "the job.s folder .*/project is gone" err &&
    ! test -e project
'

test_expect_success 'the file that takes stderr ends with why the job could not start, or was killed' '
    test_expect_code 127 wreckrun -O why no-such-program &&
    test_line_count 1 why && test_grep "^lwj: job $(lwj last): .*no-such-program.*not found" why &&
    test_expect_code 1 wreckrun -O why -i missing cat &&
    test_line_count 1 why && test_grep "input: missing: No such file" why &&
    id=$(lwj submit -O result -E why sh -c "printf half; printf line >&2; gated overdue") &&
    await_gate overdue && lwj update --walltime 1 $id && test_expect_code 143 lwj wait $id &&
    test_prints half cat result &&
    test_prints "$(lines line "lwj: job $id: reached its walltime of 1s")" cat why
'

test_expect_success 'a full disk under -O harms no task, but fails its job' '
    test_expect_code 1 wreckrun -O /dev/full echo hello >out 2>err &&
    test_prints hello cat out &&
    test_grep "^rank0: Error: output: /dev/full: 6 bytes were lost: No space left on device" err &&
    test_prints failed field "$(lwj last)" outcome &&
    lwj compat flux wreckrun -O /dev/full echo hello
'

test_expect_success 'kvs://KEY is a key of the job' '
    wreckrun -n2 -l -O "kvs://out.{{taskid}}" -E kvs://err sh -c "echo out; echo err >&2" >out 2>err &&
    test_prints "1: out" kvs get -r lwj.$(lwj last).out.1 &&
    test_prints "0: err 1: err" eval "kvs get -r lwj.$(lwj last).err | sort | xargs"
'

test_expect_success 'a key that cannot take output is reported' '
    wreckrun -O kvs://state echo hello >out 2>err &&
    test_grep "^rank0: Error: output: " err &&
    test_prints complete kvs get -j lwj.$(lwj last).state
'

test_expect_success 'a retry keeps the earlier output' '
    wreckrun --retries 1 -O retried sh -c "echo try; test -e tried || { touch tried; exit 1; }" >out &&
    test_prints "try try" xargs <out &&
    test_prints "try try" xargs <retried &&
    lwj logs $(lwj last) | test_cmp out -
'

test_expect_success 'logs and attach -n stop at what is there' '
    id=$(lwj submit sh -c "echo early; echo trouble >&2; gated later echo late; exit 4") &&
    wait_until eval "lwj logs $id 2>&1 | grep trouble" &&
    wait_until eval "lwj logs $id | grep early" &&
    test_prints early lwj logs $id 2>err &&
    test_prints trouble cat err &&
    test_prints "0: early" lwj attach -n -l $id
'

test_expect_success 'logs -f and attach follow to the end, and attach gives the code' '
    { lwj logs -f $id >followed & } &&
    follower=$! &&
    { lwj attach $id >attached 2>err & } &&
    wait_until grep early followed &&
    wait_until grep early attached &&
    open_gate later &&
    test_expect_code 4 wait $! &&
    wait $follower &&
    test_prints "early late" xargs <followed &&
    test_cmp followed attached &&
    test_grep "^lwj attach: task 0: exited with exit code 4$" err &&
    test_expect_code 4 lwj attach $id >again &&
    test_cmp attached again
'

test_expect_success 'logs and attach refuse what is no job' '
    test_refused 9999 lwj logs 9999 &&
    test_refused 9999 lwj attach 9999 &&
    test_refused "no job is named .abc" lwj logs abc &&
    test_refused "no ID" lwj attach
'

test_done
