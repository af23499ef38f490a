#!/bin/sh
test_description='a store that is damaged, foreign or too new is named, and never overwritten'
. "$(dirname "$0")/harness.sh"

fresh() { rm -rf state && cp -a good state; }
sql() { python3 -c 'import sqlite3, sys; db = sqlite3.connect(sys.argv[1]); db.executescript(sys.argv[2]); db.close()' "$@"; }
# Overwrite the page of the store that holds this text.
spoil() {
    python3 -c 'import sys
with open("state/store.sqlite", "r+b") as file:
    file.seek(file.read().index(sys.argv[1].encode()) // 4096 * 4096)
    file.write(b"\xff" * 4096)' "$1"
}
is_refused() {
    cp state/store.sqlite before &&
    test_refused "$1" lwj start --state-dir state touch started &&
    cmp before state/store.sqlite && test ! -e started
}
damaged='state/store.sqlite. is damaged .*move its folder aside.*lwj restore'

test_expect_success 'setup: a store with a job and a key' '
    lwj start --state-dir good sh -c "wreckrun echo old && kvs put key=landmark"
'

test_expect_success 'garbage, an empty file and a truncated one' '
    fresh && seq 10000 >state/store.sqlite && is_refused "$damaged" &&
    fresh && : >state/store.sqlite && is_refused "$damaged" &&
    fresh && truncate -s 10000 state/store.sqlite && is_refused "$damaged"
'

test_expect_success 'a page that was overwritten' '
    fresh && spoil landmark && is_refused "$damaged"
'

test_expect_success 'the database of another program' '
    fresh && rm state/store.sqlite &&
    sql state/store.sqlite "CREATE TABLE recipes (name)" &&
    is_refused "another program.s database.*--state-dir"
'

test_expect_success 'a newer format' '
    fresh && sql state/store.sqlite "PRAGMA user_version = 99" &&
    is_refused "has format 99.*upgrade lwj"
'

test_expect_success 'the default instance says so to whichever command would start it' '
    mkdir "$LWJ_STATE_DIR/$(uname -n)" && seq 100 >"$LWJ_STATE_DIR/$(uname -n)/store.sqlite" &&
    test_refused "is damaged" lwj submit true &&
    mv "$LWJ_STATE_DIR/$(uname -n)" aside &&
    test_when_finished "lwj stop --force" &&
    test_prints 1 lwj submit true
'

test_expect_success 'a store that was deleted leaves no output for the next job 1' '
    fresh && rm state/store.sqlite &&
    test_prints new lwj start --state-dir state sh -c "lwj submit --wait echo new >/dev/null && lwj logs 1" &&
    test_grep old state/spool.before-*/0-63
'

test_expect_success 'an instance whose folder is removed says so, and no second one takes its sockets' '
    fresh && uri=$(lwj start --detach --state-dir state) &&
    test_when_finished "FLUX_URI=$uri lwj stop --force" &&
    mv state moved &&
    test_refused "No such file.*put it back, or use lwj stop" env FLUX_URI="$uri" lwj submit true &&
    test_refused "still runs.*FLUX_URI=$uri lwj stop" lwj start --state-dir state true &&
    rm -r state && mv moved state && test_prints 2 env FLUX_URI="$uri" lwj submit true
'

test_expect_success 'damage that a large store shows only later ends all writing, but no job' '
    fresh &&
    head -c 9000000 /dev/zero | lwj start --state-dir state kvs put -r filler=- &&
    lwj start --state-dir state kvs put $(seq -f "pad%g=$(printf %0200d 0)" 100) zone=faraway &&
    spoil faraway &&
    FLUX_URI=$(lwj start --detach --state-dir state) && export FLUX_URI &&
    test_when_finished "lwj stop --force; cmp before state/store.sqlite" &&
    lwj submit gated work touch survived && await_state 2 running &&
    test_refused "$damaged" kvs get zone &&
    cp state/store.sqlite before &&
    test_refused "$damaged" lwj submit true &&
    test_prints landmark kvs get key &&
    open_gate work && wait_until test -e survived
'

test_done
