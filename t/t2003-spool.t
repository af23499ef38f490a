#!/bin/sh
test_description='the spool: its limit, slow and dead readers, and a broker that dies'
. "$(dirname "$0")/harness.sh"

printf '[output]\nlimit = "1M"\n' >config.toml
# shellcheck disable=SC2086
test_under_lwj --state-dir state --config config.toml

LIMIT=1048576
# The head ends with a whole record, and how long that is depends on how the output was read.
LONGEST_RECORD=$((LIMIT / 16 + 9))

seq 2000000 >numbers

kept() { cat state/spool/"$1" state/spool/"$1".more/* | wc -c; }
limit_files() { python3 -c "import resource as r; r.prlimit($1, r.RLIMIT_FSIZE, ($2, -1))"; }

# Start a job whose reader is stalled until `open_gate NAME`, and wait until the job is held back.
stall() {
    rm -f id
    { FLUX_WRECKRUN_JOBID_FD=7 sh -c 'echo $$ >pid; exec wreckrun cat numbers' 7>id | gated "$1" cat >delivered; } &
    wait_until test -s id &&
    wait_until eval 'test $(kept $(cat id)) -gt $LIMIT'
}

test_expect_success 'a silent job makes no file' '
    wreckrun -n2 true &&
    test_prints "" ls state/spool
'

test_expect_success 'past the limit, the head and the tail are kept and the gap is marked' '
    id=$(lwj submit --wait -O copy cat numbers) &&
    test $(kept $id) -le $((LIMIT + LONGEST_RECORD)) &&
    test_expect_code 1 lwj logs $id >out 2>err &&
    test_prints 1 head -n 1 out &&
    test_prints 2000000 tail -n 1 out &&
    test_line_count 1 err &&
    test_grep "^lwj: [0-9]+ bytes of output are left out here" err
'

test_expect_success 'no reader takes that for the whole output' '
    test_expect_code 1 lwj logs -f $id >out &&
    test_expect_code 1 lwj attach $id >out &&
    test_expect_code 1 python3 -c "import lwj; lwj.Job($id).output()" 2>err &&
    test_grep "LwjError: the output of job $id is incomplete: [0-9]+ bytes" err
'

test_expect_success 'an -O file gets all' '
    cmp numbers copy
'

test_expect_success 'purging a job frees its spool' '
    kvs unlink -R lwj.$id &&
    wait_until test_prints "" ls state/spool
'

test_expect_success 'small outputs share files, and a purge takes out just its own' '
    lwj submit --wait --array 1-130 echo "line {{index}}." &&
    last=$(lwj last) &&
    test_prints 3 eval "ls state/spool | wc -l" &&
    lwj purge $((last - 1)) &&
    test_must_fail grep -r "line 129[.]" state/spool &&
    test_prints "line 128." lwj logs $((last - 2)) &&
    test_prints "line 130." lwj logs $last
'

test_expect_success 'a running job keeps its shared file through a purge, and the last purge frees that' '
    id=$(lwj submit gated quiet echo late) &&
    await_gate quiet &&
    lwj purge --all &&
    test_prints 128-191 ls state/spool &&
    open_gate quiet &&
    test_prints late lwj attach $id &&
    lwj purge $id &&
    test_prints "" ls state/spool
'

test_expect_success 'a stalled reader holds back its own job alone, and gets all' '
    stall slow &&
    test_prints other wreckrun echo other &&
    test_prints running kvs get -j lwj.$(cat id).state &&
    test $(kept $(cat id)) -le 5000000 &&
    open_gate slow &&
    wait $! &&
    cmp numbers delivered
'

test_expect_success 'a dead reader holds back nothing' '
    stall dead &&
    kill -9 $(cat pid) &&
    lwj wait $(cat id) &&
    open_gate dead &&
    wait $!
'

test_expect_success 'a job that is held back can be cancelled' '
    stall cancelled &&
    lwj cancel $(cat id) &&
    await_state $(cat id) complete &&
    open_gate cancelled &&
    wait $!
'

test_expect_success 'a full disk harms no task, and the loss is reported' '
    shell=$(wreckrun sh -c "echo \$PPID") &&
    { wreckrun sh -c "echo before; gated full cat numbers" >out 2>err & } &&
    wait_until grep before out &&
    limit_files $shell 20 &&
    test_when_finished "limit_files $shell -1" &&
    open_gate full &&
    wait $! &&
    test_prints before cat out &&
    test_prints "rank0: Error: $(wc -c <numbers) bytes of output were lost: File too large" cat err
'

test_expect_success 'a broker that is killed costs neither output nor input a byte' '
    broker=$(lwj getattr broker.pid) &&
    { { cat numbers && gated killed cat numbers; } | wreckrun cat | gated killed cat >out & } &&
    wait_until eval "test \$(kept \$(lwj last)) -gt $LIMIT" &&
    kill -9 $broker &&
    open_gate killed &&
    wait $! &&
    cat numbers numbers | cmp out -
'

test_done
