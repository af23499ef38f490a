#!/bin/sh
test_description='jobs get the limits, variables and settings that they should, whoever started the instance'
. "$(dirname "$0")/harness.sh"
test_at_exit 'lwj stop --force'

restricted() { nice -n 5 sh -c 'ulimit -t 1000 && exec "$@"' sh "$@"; }
LIMITS='echo $(nice) $(ulimit -t) $(ulimit -Ht)'
FREE=$(sh -c "$LIMITS")

test_expect_success 'the default instance does not keep the affinity of its starter' '
    taskset -c 0 lwj jobs && test_prints "$(nproc)" wreckrun env -u OMP_NUM_THREADS nproc && lwj stop
'

test_expect_success 'an idle one is replaced for a submitter who is less restricted, and its other clients go on' '
    restricted kvs put watched=1 && before=$(lwj getattr broker.pid) &&
    { kvs watch -o -c 1 watched >watching & } && wait_until test -s watching &&
    test_prints "$FREE" wreckrun sh -c "$LIMITS" && test "$(lwj getattr broker.pid)" != "$before" &&
    kvs put watched=2 && wait $! && lwj stop
'

test_expect_success 'a busy one refuses' '
    id=$(restricted lwj submit gated busy) && await_gate busy &&
    test_refused "started with nice [0-9]+, which your job would inherit; wait" lwj submit true &&
    open_gate busy && lwj wait "$id" && lwj stop
'

test_expect_success 'a resumed job waits for an instance that is no more restricted than its submitter was' '
    id=$(lwj submit --hold sh -c "$LIMITS") && lwj stop --force &&
    restricted lwj release "$id" &&
    lwj jobs "$id" >out && test_grep "submitted .*this job must not inherit" out &&
    wreckrun true && lwj wait "$id" && test_prints "$FREE" lwj logs "$id" && lwj stop
'

test_expect_success 'in a batch job it tells scripts of the nodes that it leaves idle, and ends with that job' '
    cat >batch <<-"END" &&
	SLURM_JOB_ID=5 SLURM_JOB_NUM_NODES=2 sh -c "lwj submit gated outliving 2>warning; gated batch"
	exit
	END
    { sh batch & } && await_gate outliving && await_gate batch &&
    test_grep "slurm-5 has 2 nodes, and this instance covers 1" warning &&
    open_gate batch && wait $! && wait_until process_is_gone "$(cat outliving.arrived)" &&
    wait_until eval "! lwj instances | grep running"
'

test_expect_success 'a job gets the variables of the allocation in which it runs, but no counts or ranks' '
    mkdir tmp1 tmp2 && show="echo \$SLURM_JOB_ID \$SLURM_CONF \${TMPDIR##*/} \${SLURM_NTASKS-}" &&
    SLURM_JOB_ID=1 SLURM_CONF=one TMPDIR=$PWD/tmp1 lwj start --state-dir moved \
        "lwj submit --hold sh -c '\''$show'\'' && TMPDIR=/own lwj submit --hold sh -c '\''$show'\''" &&
    SLURM_JOB_ID=2 SLURM_CONF=two SLURM_NTASKS=4 TMPDIR=$PWD/tmp2 lwj start --state-dir moved \
        "lwj release 1-2 && lwj wait 1-2" &&
    test_prints "$(lines "1: 2 two tmp2" "2: 2 two own")" lwj --state-dir moved logs 1-2
'

test_expect_success 'a setting that the instance has not taken up is named, until lwj restart' '
    lwj jobs && lwj config set jobs.kill-grace 60 2>err &&
    stale="jobs.kill-grace is 60 in your settings, but this instance still has 10; lwj restart" &&
    test_grep "$stale" err &&
    lwj config 2>err && test_grep "$stale" err &&
    lwj submit --wait true 2>err && test_grep "$stale" err &&
    lwj restart && lwj submit --wait true 2>err && test_must_be_empty err
'

test_expect_success 'settings in a pipe are refused, and hang nobody' '
    mkfifo pipe && test_refused "are no plain file" env LWJ_CONFIG=pipe lwj submit true
'

test_done
