#!/bin/sh
test_description='kvs: watching values and directories'
. "$(dirname "$0")/harness.sh"
test_under_lwj

RULE='======================'

# watching ARGS...: start `kvs ARGS`, and return when it has printed the present value.
watching() {
    rm -f seen
    kvs "$@" >seen &
    watcher=$!
    wait_until test -s seen
}

# saw LINE...: the watcher ends, having printed these lines.
saw() { wait "$watcher" && lines "$@" >want && test_cmp want seen; }

test_expect_success 'get -w prints each write, and with -u each change' '
    kvs put a=1 && watching get -w -c 3 a && kvs put a=1 && kvs put other=1 && kvs put a=2 && saw 1 1 2 &&
    watching get -wu -c 2 a && kvs put a=2 && kvs put a=3 && saw 2 3
'

test_expect_success 'get -W waits for a key; get -w alone needs one' '
    { kvs get -W late.key >seen & } && watcher=$! && kvs put late.key=here && saw here &&
    test_refused "absent: No such file" kvs get -w absent &&
    watching get -w late.key && kvs unlink -R late && test_expect_code 1 wait $watcher
'

test_expect_success 'watch prints changes as get -j does, and nil for nothing' '
    watching watch -o -c 3 v.x &&
    kvs put v.y=1 && kvs put -j v.x=foo && kvs put -j v.x=foo && kvs put v.x=1.5 && kvs put -f v=gone &&
    saw nil foo 1.5 nil
'

test_expect_success 'without -o the present value is left out' '
    kvs put count=0 && { kvs watch -c 1 count >seen & } && watcher=$! && n=0 &&
    wait_until eval "n=\$((n + 1)) && kvs put count=\$n && test -s seen" &&
    wait $watcher && test_line_count 1 seen && test "$(cat seen)" -gt 0
'

test_expect_success 'a directory changes when anything below it does' '
    kvs put d.a=1 d.sub.b=2 && watching watch -o -c 2 d &&
    kvs put d.a=1 && kvs put d.sub.b=3 && kvs unlink -R d &&
    saw "d.a = 1" d.sub. $RULE "d.a = 1" d.sub. $RULE nil $RULE
'

test_expect_success 'watch takes -R and -d as dir does' '
    kvs put r.sub.b=2 && watching watch -oRd -c 1 r && kvs put r.sub.c=3 &&
    saw r.sub.b $RULE r.sub.b r.sub.c $RULE
'

test_expect_success 'a value becomes a directory, and a value again' '
    kvs put shape=1 && watching watch -o -c 2 shape && kvs put shape.a=2 && kvs put -f shape=3 &&
    saw 1 $RULE "shape.a = 2" $RULE 3
'

test_expect_success 'a watch follows a link, and its changes of target' '
    kvs put one.x=1 two.x=2 && kvs link one current && watching watch -o -c 3 current.x &&
    kvs put one.x=11 && kvs link two current && kvs put one.x=111 && kvs put two.x=22 &&
    saw 1 11 2 22
'

test_expect_success 'a job is seen in each state, from before it exists' '
    watching watch -o -c 6 lwj.1.state && lwj submit true &&
    saw nil submitted runrequest starting running completing complete
'

test_expect_success 'the directory of all jobs changes with each new one' '
    watching watch -o -c 1 lwj && lwj submit true && saw lwj.1. $RULE lwj.1. lwj.2. $RULE
'

test_done
