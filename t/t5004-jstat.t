#!/bin/sh
test_description='flux jstat, and wreck with a scheduler'
. "$(dirname "$0")/harness.sh"
test_under_lwj --cores 2 --gpus 8
. "$TEST_DIR/wreck.sh"

# queried ID ATTR: the JSON that query prints, without its spaces.
queried() { flux jstat query "$@" | tail -n +2 | tr -d ' \n'; }

test_expect_success 'notify writes each change, once its file is there, until SIGINT' '
    { flux jstat -o changes notify & } && notifier=$! && wait_until test -e changes &&
    flux wreckrun -n2 -g4 -T90 true && test_must_fail flux wreckrun -I -i no-such-file cat &&
    wait_until grep failed changes && kill -INT $notifier && wait $notifier &&
    lines "null->reserved" "reserved->submitted" "submitted->runrequest" "runrequest->starting" \
        "starting->running" "running->completing" "completing->complete" \
        "null->reserved" "reserved->starting" "starting->failed" >want && test_cmp want changes
'

test_expect_success 'query' '
    test_prints "$(lines "Job Control Block: attribute jobid for job 1" "{" "  \"jobid\": 1" "}")" \
        flux jstat query 1 jobid &&
    test_prints "{\"state-pair\":{\"ostate\":26,\"nstate\":52}}" queried 1 state-pair &&
    test_prints "{\"rdesc\":{\"walltime\":90,\"ntasks\":2,\"nnodes\":1,\"ncores\":2,\"ngpus\":8}}" queried 1 rdesc &&
    test_prints "{\"R_lite\":[{\"children\":{\"core\":\"0-1\",\"gpu\":\"0-7\"},\"rank\":0}]}" queried 1 R_lite
'

test_expect_success 'update writes the same shapes into the record' '
    flux jstat update 1 rdesc "{\"rdesc\": {\"nnodes\": 128, \"ntasks\": 128, \"ncores\": 256, \"walltime\": 60}}" &&
    test_prints "$(lines 128 128 256 60 8)" \
        flux kvs get lwj.1.nnodes lwj.1.ntasks lwj.1.ncores lwj.1.walltime lwj.1.ngpus &&
    for block in "{\"rdl\":\"text\"}" "{\"R_lite\":[{\"children\":{\"core\":\"3\"},\"rank\":0}]}" \
        "{\"state-pair\":{\"ostate\":13,\"nstate\":12}}"; do
        name=$(echo "$block" | cut -d \" -f 2) &&
        flux jstat update 1 "$name" "$block" && test_prints "$block" queried 1 "$name" || return 1
    done &&
    test_prints "$(lines text schedreq)" flux kvs get -j lwj.1.rdl lwj.1.state &&
    flux wreck status 1 >got && test_grep "status: complete" got
'

test_expect_success 'rdl takes any JSON' '
    for value in "{\"cluster\":[1,\"a\"]}" "[]" 1.5 true null; do
        flux jstat update 1 rdl "{\"rdl\":$value}" && test_prints "{\"rdl\":$value}" queried 1 rdl || return 1
    done
'

test_expect_success 'a bad id, attribute or shape is exit 42' '
    for words in "query 99 jobid" "query x jobid" "query 1 colour" "query 2 rdl" "query 1" \
        "update 99 rdl {\"rdl\":\"x\"}" "update 1 jobid {\"jobid\":1}" "update 1 rdl {" "update 1 R_lite {\"R_lite\":1}" \
        "update 1 rdesc {\"rdl\":\"x\"}" "update 1 rdesc {\"rdesc\":{\"ntasks\":1}}" \
        "update 1 R_lite {\"R_lite\":[1]}" "update 1 state-pair {\"state-pair\":{\"ostate\":0,\"nstate\":7}}"; do
        test_expect_code 42 flux jstat $words 2>err && test_line_count 1 err || return 1
    done
'

test_expect_success 'a state-pair queues a reserved job, but cannot end a running one' '
    rpc job.create "{\"cmdline\": [\"$(command -v gated)\", \"never\"], \"cwd\": \"/\", \"ncores\": 2,
        \"environ\": {\"TEST_SCRATCH\": \"$TEST_SCRATCH\", \"PATH\": \"$PATH\"}}" &&
    flux jstat update 3 state-pair "{\"state-pair\": {\"ostate\": 1, \"nstate\": 2}}" && await_state 3 running &&
    test_expect_code 42 flux jstat update 3 state-pair "{\"state-pair\": {\"ostate\": 24, \"nstate\": 52}}"
'

test_expect_success "what is written of a running job shows in its record, and changes no allocation" '
    for block in "{\"rdesc\":{\"walltime\":9000,\"ntasks\":128,\"nnodes\":64,\"ncores\":128,\"ngpus\":4}}" \
        "{\"R_lite\":[{\"children\":{\"core\":\"9\"},\"rank\":5}]}" "{\"state-pair\":{\"ostate\":13,\"nstate\":12}}"; do
        name=$(echo "$block" | cut -d \" -f 2) &&
        flux jstat update 3 "$name" "$block" && test_prints "$block" queried 3 "$name" || return 1
    done &&
    test_prints "$(lines 128 schedreq)" flux kvs get -j lwj.3.ntasks lwj.3.state &&
    flux wreck ls 3 >got && test_grep "^ +3 +1 running .* 0 gated$" got
'

test_expect_success "writing a running job's walltime takes effect" '
    flux wreckrun -I -w running gated never && flux kvs put lwj.4.walltime=1 && test_expect_code 142 lwj wait 4
'

test_expect_success 'submit and job.submit queue jobs, and cancel ends a waiting one' '
    flux submit true 2>err && test_prints "submit: Submitted jobid 5" cat err &&
    test_prints "{\"jobid\": 6, \"kvs_path\": \"lwj.6\", \"state\": \"submitted\"}" \
        rpc job.submit "{\"cmdline\": [\"/bin/echo\", \"ran\"], \"cwd\": \"/\", \"ntasks\": 1, \"ncores\": 1}" &&
    flux wreck cancel 5 && test_prints cancelled flux kvs get -j lwj.5.state
'

test_expect_success 'exclude -k takes a host out and kills its jobs; include brings it back' '
    test_refused "no host .elsewhere." flux wreck exclude elsewhere &&
    flux wreck exclude -k "$(uname -n)" && test_expect_code 137 lwj wait 3 &&
    test_prints "$(lines 1 complete)" flux kvs get -j lwj.3.ntasks lwj.3.state &&
    test_prints submitted flux kvs get -j lwj.6.state &&
    flux wreck include "$(uname -n)" && test_prints ran flux wreck attach 6
'

test_done
