#!/bin/sh
test_description='lwj start and lwj stop'
. "$(dirname "$0")/harness.sh"

test_expect_success 'the exit code is that of the command, which keeps stdin' '
    echo "exit 7" >script &&
    test_expect_code 7 lwj start sh <script &&
    test_expect_code 143 lwj start "kill \$\$"
'

test_expect_success 'a missing command gives 127, and a script needs no #! line' '
    test_expect_code 127 lwj start no-such-command 2>said &&
    test_grep "no-such-command.: No such file" said &&
    chmod +x script &&
    test_expect_code 7 lwj start ./script
'

test_expect_success 'the instance is private, and leaves nothing behind' '
    mkdir tmp &&
    TMPDIR=$PWD/tmp lwj start "lwj getattr broker.pid >pid && lwj getattr rundir >rundir &&
        stat -c %a tmp/* \$(cat rundir) >modes" &&
    test_prints 700 uniq modes &&
    process_is_gone "$(cat pid)" &&
    test ! -e "$(dirname "$(cat rundir)")" &&
    rmdir tmp
'

test_expect_success 'a module in the working folder does not hide one of the broker' '
    mkdir shadows && cd shadows &&
    echo "raise SystemExit(9)" >trio.py &&
    test_prints 1 lwj start lwj getattr size
'

test_expect_success 'jobs that can still run are finished after the command' '
    lwj start --cores 1 "lwj submit gated first && lwj submit touch second && touch first.open" &&
    test -e second
'

test_expect_success '--no-wait kills them instead' '
    { lwj start --no-wait "lwj submit gated left && gated leaving" & } &&
    await_gate left && open_gate leaving && wait $! &&
    process_is_gone "$(cat left.arrived)"
'

test_expect_success 'SIGTERM reaches the command, and ends the jobs' '
    { lwj start "lwj submit gated job && exec gated command" & } &&
    await_gate job && await_gate command &&
    kill $! && test_expect_code 143 wait $! &&
    process_is_gone "$(cat job.arrived)"
'

test_expect_success 'under nohup, a hang-up costs no job' '
    nohup lwj start --cores 1 "kill -HUP \$PPID && lwj submit sleep 0.1 && lwj submit touch spared" &&
    test -e spared
'

test_expect_success 'if lwj start is killed, the instance and its tasks end' '
    { lwj start "lwj getattr broker.pid >pid && lwj submit gated orphan" & } &&
    await_gate orphan && kill -9 $! &&
    wait_until process_is_gone "$(cat pid)" &&
    process_is_gone "$(cat orphan.arrived)"
'

test_expect_success 'lwj stop ends a command that waits, but not one that asked for it' '
    { lwj start "lwj getattr local-uri >uri && exec gated idle" & } &&
    await_gate idle &&
    FLUX_URI=$(cat uri) lwj stop &&
    test_expect_code 129 wait $! &&
    test_prints after lwj start "lwj stop && echo after"
'

test_expect_success 'a state folder has one owner, and stop needs --force while jobs are active' '
    FLUX_URI=$(lwj start --detach --state-dir kept) && export FLUX_URI &&
    pid=$(lwj getattr broker.pid) &&
    test_refused "kept.* in use by process $pid" lwj start --state-dir kept true &&
    kvs put answer=42 && lwj submit gated busy && await_gate busy &&
    test_refused "1 job.* active.*--force" lwj stop &&
    lwj stop --force &&
    process_is_gone "$pid" && process_is_gone "$(cat busy.arrived)" &&
    test_refused "nobody serves" lwj getattr size &&
    lwj start --state-dir kept lwj jobs >table && test_grep "gated busy +its instance was stopped" table
'

test_expect_success 'it resumes at the same URI, with its keys and job ids' '
    printf "%s\n" "$FLUX_URI" 42 2 >expected && unset FLUX_URI &&
    lwj start --state-dir kept "echo \$FLUX_URI && kvs get answer && lwj submit true" >actual &&
    test_cmp expected actual
'

test_expect_success 'a broker that dies is reported' '
    test_refused "ended by signal 9" lwj start --rm "kill -9 \$(lwj getattr broker.pid)"
'

test_expect_success 'bad options and settings get one line' '
    test_refused "--size takes .*0" lwj start --size 0 true &&
    test_refused "--detach runs no command" lwj start --detach true &&
    test_refused "no file .*absent.toml" lwj start --config absent.toml true &&
    printf "[instance]\nfanuot = 2\n" >typo.toml &&
    test_refused "line 2.*instance.fanout" lwj start --config typo.toml true &&
    test_refused "cannot use .*script/below" lwj start --state-dir script/below true &&
    test_refused "NAME=VALUE" lwj start -S word true &&
    test_refused "no-such-script" lwj start --size 2 --gpu-discovery ./no-such-script true
'

test_expect_success 'copies that cannot find each other are refused with the right command' '
    test_refused "srun --mpi=pmi2 lwj start" env SLURM_STEP_NUM_TASKS=2 lwj start touch ran &&
    test_refused "mpiexec.hydra" env OMPI_COMM_WORLD_SIZE=2 lwj start touch ran &&
    test_refused "no PMI launcher" env PMI_FD=99 PMI_RANK=0 PMI_SIZE=2 lwj start touch ran &&
    test ! -e ran
'

test_expect_success 'a socket folder that others can enter, or that is a link, is refused' '
    folder=open/lwj-$(id -u) && mkdir -p "$folder" &&
    test_refused "open to other users.*LWJ_RUNTIME_DIR" env LWJ_RUNTIME_DIR=open lwj start true &&
    rmdir "$folder" && ln -s "$PWD/kept" "$folder" &&
    test_refused "not a folder" env LWJ_RUNTIME_DIR=open lwj getattr size
'

test_expect_success ROOT 'folders that someone else made are refused' '
    mkdir -p theirs/lwj-0 && chmod 700 theirs/lwj-0 && chown 12345 theirs/lwj-0 &&
    test_refused "belongs to uid 12345" env LWJ_RUNTIME_DIR=theirs lwj getattr size &&
    test_refused "belongs to uid 12345" lwj start --state-dir theirs/lwj-0 true
'

test_done
