#!/bin/sh
test_description='flux wreck'
. "$(dirname "$0")/harness.sh"
test_under_lwj --size 2 --cores 2 --no-sched
. "$TEST_DIR/wreck.sh"

ids() { flux wreck "$@" | awk 'NR > 1 { printf "%s ", $1 }'; }

test_expect_success 'setup: jobs that exited, failed, were killed, could not start, and still run' '
    flux wreckrun -n4 echo hi && test_expect_code 3 flux wreckrun -J a-name-that-is-too-long sh -c "exit 3" &&
    test_expect_code 143 flux wreckrun sh -c "kill \$\$" && test_must_fail flux wreckrun -i no-such-file cat &&
    flux wreckrun -w running sh -c "echo so far && exec gated five" &&
    flux wreckrun -w running flux start gated six && await_gate five && await_gate six
'

test_expect_success 'status' '
    test_prints "$(lines "Job 1 status: complete" "task[0-3]: exited with exit code 0")" flux wreck status 1 &&
    test_expect_code 143 flux wreck status 3 >got &&
    test_prints "$(lines "Job 3 status: complete" "task0: exited with signal 15")" cat got &&
    test_prints "Job 5 status: running" flux wreck status 5 &&
    test_refused "^flux-wreck: there is no job 99" flux wreck status 99
'

test_expect_success 'attach replays, and exits 0 whatever the job did' '
    flux wreck attach -l 1 >got && test_prints "$(lines "0: hi" "1: hi" "2: hi" "3: hi")" sort got &&
    test_prints "" flux wreck attach 2 && test_expect_code 3 lwj attach 2 &&
    flux wreck attach -s 1 >got && test_grep "^Job 1 status: complete$" got &&
    test_expect_code 3 flux wreck attach -s 2 &&
    wait_until test_prints "so far" flux wreck attach -n 5
'

test_expect_success 'ls' '
    flux wreck ls >got &&
    test_grep "^    ID NTASKS STATE                    START      RUNTIME    RANKS COMMAND/NAME$" got &&
    test_grep "^     1      4 exited     [0-9-]{10}T[0-9:]{8} +[0-9]+\.[0-9]{3}[sm]    \[0-1\] echo$" got &&
    test_grep "^     2      1 failed  .* 0 a-name-that-i$" got && test_grep "^     3      1 killed " got &&
    test_grep "^     4      1 failed " got && test_grep "^     5      1 running " got &&
    test_prints "6 5 1 2 3 4 " ids ls && test_prints "6 5 4 " ids ls -n 3 && test_prints "6 5 " ids ls -x &&
    test_prints "2 3 6 " ids ls 2-3 6 77
'

test_expect_success 'timing' '
    flux wreck timing 1 >got && test_line_count 2 got &&
    test_grep "^    ID       NTASKS     STARTING      RUNNING     COMPLETE        TOTAL$" got &&
    test_grep "^     1            4( +[0-9]+\.[0-9]{3}[sm]){4}$" got
'

test_expect_success 'uri' '
    uri=$(flux kvs get -Wj lwj.6.flux.remote_uri) && test_prints "$uri" flux wreck uri -b 6 &&
    flux wreck uri >got && test_grep "^ +ID NTASKS STATE +FLUX_URI +COMMAND$" got && grep -F "running   $uri" got &&
    test_prints "6 5 " ids uri && test_refused "no instance" flux wreck uri -b 5 &&
    test_refused "give one ID" flux wreck uri -b 5 6
'

test_expect_success 'last-jobid, kvs-path, dumplog and help' '
    test_prints 6 flux wreck last-jobid && test_prints lwj.6 flux wreck last-jobid -p &&
    test_prints lwj.2 flux wreck kvs-path 2 &&
    test_prints "" flux wreck dumplog 4 2>got &&
    test_grep "^rank0: Error: input: .*no-such-file: No such file or directory$" got &&
    flux wreck help >got && test_grep "^Usage: flux-wreck" got
'

test_expect_success 'what needs a scheduler says so' '
    test_refused "^flux-wreck: job cancel not supported when scheduler not loaded$" flux wreck cancel 5 &&
    test_refused "^flux-wreck: Node exclusion is not supported when scheduler not loaded$" flux wreck exclude a &&
    test_refused "^flux-wreck: Node inclusion is not supported when scheduler not loaded$" flux wreck include a
'

test_expect_success 'purge counts, says what it would remove, and removes the oldest ended jobs' '
    test_prints "4 ended jobs in the KVS" flux wreck purge &&
    flux wreck purge -t 1 -v >got && test_grep "^would remove lwj.3$" got && test_grep "3, leaving 1$" got &&
    flux wreck purge -R 2>err && test_grep "add -t N" err && test_must_fail flux wreck purge -R -k "id ==" &&
    test_prints "6 5 1 2 3 4 " ids ls &&
    flux wreck purge -R -t 0 -m 1 -k "id == 1" && test_prints "6 5 1 3 4 " ids ls &&
    flux wreck purge -R -t 1 && test_prints "6 5 4 " ids ls
'

test_expect_success 'kill sends SIGTERM or -s, to a running job only; cancel -f sends SIGKILL' '
    flux wreck kill 5 && test_expect_code 143 lwj wait 5 && test_expect_code 1 flux wreck kill 5 &&
    flux wreckrun -w running gated never && flux wreck kill -s HUP 7 && test_expect_code 129 lwj wait 7 &&
    flux wreckrun -w running gated never && flux wreck cancel -f 8 && test_expect_code 137 lwj wait 8 &&
    open_gate six && lwj wait 6
'

test_expect_success 'attach follows, and forwards stdin' '
    id=$(flux wreckrun -d cat) && test_prints fed eval "echo fed | flux wreck attach $id"
'

test_expect_success 'ls shows 25 jobs at most' '
    lwj submit --array 1-30 --wait true && flux wreck ls >got && test_line_count 26 got &&
    flux wreck ls --max 28 >got && test_line_count 29 got
'

test_done
