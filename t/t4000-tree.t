#!/bin/sh
test_description='a tree of brokers on one host'
. "$(dirname "$0")/harness.sh"
# Rank 3 hangs below rank 1, so from there to rank 2 is three hops.
printf '[instance]\nfanout = 2\n' >tree.toml
test_under_lwj --size 4 --cores 2 --gpus 1 --config tree.toml -S colour=red

test_expect_success 'exec runs on every rank, with its broker, here' '
    lwj exec -n -l sh -c "printf \"%s %s\" \$(lwj getattr rank) \$PWD" >said &&
    printf "%s $PWD\n" "0: 0" "1: 1" "2: 2" "3: 3" >expected &&
    sort said | test_cmp expected -
'

test_expect_success 'exec copies stdin, keeps bytes and streams apart, and gives the highest code' '
    head -c 500000 /dev/urandom >noise &&
    lwj exec -r 3 cat <noise >copy && cmp noise copy &&
    test_expect_code 3 lwj exec -r 1,3 sh -c "echo oh >&2; exit \$(lwj getattr rank)" <noise 2>said &&
    test_line_count 2 said
'

test_expect_success 'exec names a missing command and a missing rank' '
    test_expect_code 127 lwj exec -n -r 2 no-such-command 2>said &&
    test_grep "rank 2: .*no-such-command.*No such file" said &&
    test_refused "no ranks .4. .*0-3" lwj exec -r 4 true
'

test_expect_success 'exec passes signals on, and its commands die with it' '
    { lwj exec -n -r 3 gated termed & } && await_gate termed &&
    kill $! && test_expect_code 143 wait $! &&
    { lwj exec -n -r 3 gated killed & } && await_gate killed &&
    kill -9 $! && wait_until process_is_gone "$(cat killed.arrived)"
'

test_expect_success 'a request crosses from one branch to another' '
    test_prints 2 lwj exec -n -r 3 lwj exec -n -r 2 lwj getattr rank
'

test_expect_success 'the KVS reads the same from every rank, and can be watched there' '
    lwj exec -n -r 3 kvs put shared=1 &&
    lwj exec -n kvs get shared >said && test_line_count 4 said && test_prints 1 uniq said &&
    { lwj exec -n -r 3 kvs get -w -c 2 shared >watched & } && wait_until test -s watched &&
    kvs put shared=2 && wait $! &&
    test_prints 2 tail -n 1 watched &&
    test_refused "No such file" lwj exec -n -r 3 kvs get absent
'

test_expect_success 'events reach every rank in one order' '
    { lwj exec -n sh -c "lwj event sub race. >heard.\$(lwj getattr rank)" & } && listeners=$! &&
    wait_until eval "lwj event pub race.ready && test -s heard.0 -a -s heard.1 -a -s heard.2 -a -s heard.3" &&
    lwj exec -n sh -c "for n in 1 2 3; do lwj event pub race.\$\$ {\\\"n\\\":\$n}; done" &&
    lwj event pub other && lwj event pub race.over &&
    for rank in 0 1 2 3; do
        wait_until grep race.over heard.$rank && grep -v ready heard.$rank >order.$rank &&
        test_cmp order.0 order.$rank || return 1
    done &&
    test_line_count 13 order.0 && test_grep "^race.[0-9]+	\{\"n\": ?3\}$" order.0 &&
    kill $listeners && test_expect_code 143 wait $listeners
'

test_expect_success 'event sub stops after --count, and a payload must be a JSON object' '
    { lwj event sub -c 1 once >heard & } &&
    wait_until eval "lwj event pub once && test -s heard" && wait $! &&
    test_line_count 1 heard &&
    test_refused "JSON object" lwj event pub topic "{"
'

test_expect_success 'attributes belong to a rank' '
    lwj setattr colour blue &&
    test_prints blue lwj getattr colour &&
    test_prints red lwj exec -n -r 3 lwj getattr colour &&
    lwj lsattr >names && test_grep "^colour$" names && test_grep "^broker.pid$" names &&
    lwj setattr --expunge colour &&
    test_refused "no attribute .colour" lwj getattr colour &&
    test_refused "parent-uri" lwj getattr parent-uri &&
    test_refused "read-only" lwj setattr size 9
'

test_expect_success 'dmesg shows the lines of all ranks, and can be cleared' '
    lwj exec -n -r 2 lwj dmesg -c >log &&
    test_grep "broker.info\[3\]: started" log &&
    test_prints "" lwj dmesg
'

test_expect_success 'tasks are dealt in blocks, and talk to the broker of their rank' '
    wreckrun -l -N 3 -n 5 lwj getattr rank >said &&
    printf "%s\n" "0: 0" "1: 0" "2: 1" "3: 1" "4: 2" >expected &&
    sort said | test_cmp expected -
'

test_expect_success 'exit statuses are merged, and a job can be run from a leaf' '
    test_expect_code 1 lwj exec -n -r 3 wreckrun -N 4 -t 2 sh -c "echo hi; exit \$((FLUX_NODE_ID % 2))" >said &&
    test_line_count 8 said &&
    kvs get "lwj.$(lwj last).exit_status" >status &&
    test_grep "2-3,6-7.\": 256" status
'

test_expect_success 'a command that is missing on one rank fails the job, names the rank and frees the rest' '
    mkdir has lacks && ln -s "$(command -v sleep)" has/program &&
    id=$(wreckrun -d -N 2 -g 1 -P "lwj[\"0.cwd\"] = \"$PWD/has\"; lwj[\"1.cwd\"] = \"$PWD/lacks\"" ./program 1000) &&
    test_expect_code 127 lwj wait "$id" &&
    lwj info "$id" --json >info && test_grep "rank ?1" info &&
    wreckrun -N 4 -g 1 true
'

test_done
