#!/bin/sh
test_description='state is private, secrets stay in it, and names cannot steer a terminal'
. "$(dirname "$0")/harness.sh"
umask 000
test_under_lwj --state-dir state

escape=$(printf '\033')
views() {
    lwj jobs && lwj jobs --all && lwj jobs --all --json && lwj info "$1" && lwj info --json "$1" &&
    lwj resources && lwj dmesg && lwj compat flux wreck ls && { lwj wait "$1" || lwj status "$1" || :; }
}

test_expect_success 'state and sockets are closed to others, whatever the umask' '
    wreckrun echo output &&
    test_prints "" find state "$LWJ_RUNTIME_DIR/lwj-$(id -u)" -perm /077
'

test_expect_success ROOT 'a store, log or spool that another user put there is refused' '
    for name in store.sqlite store.sqlite-wal spool broker.log; do
        rm -rf planted && lwj start --state-dir planted true && touch planted/$name || return 1
        if chown 12345 planted/$name; then
            test_refused "$name., which belongs to uid 12345" lwj start --state-dir planted true || return 1
        fi
    done
'

test_expect_success 'a secret reaches the task, and no listing, event, log or error' '
    { lwj event sub "" >events & } && listener=$! &&
    test_when_finished "kill $listener; wait $listener; :" &&
    wait_until eval "lwj event pub first && grep first events" &&
    test_prints hunter2 env TOKEN=hunter2 wreckrun printenv TOKEN &&
    test_expect_code 127 env TOKEN=hunter2 wreckrun no-such-command 2>seen &&
    test_must_fail env TOKEN=hunter2 wreckrun -g 99999 -N 2 true 2>>seen &&
    TOKEN=hunter2 lwj cron add -J nightly --disabled --schedule "0 0 * * *" true && lwj cron list --json >>seen &&
    views 3 >>seen 2>&1 &&
    lwj event pub last && wait_until grep last events &&
    test_grep wreck.state.submitted events &&
    test_grep no-such-command seen &&
    cat events state/broker.log >>seen &&
    test_grep ! hunter2 seen
'

test_expect_success 'of the commands of kvs, only get prints an environment' '
    echo "{\"name\": \"job\", \"command\": \"true\", \"disabled\": true,
        \"environmentVariables\": [{\"name\": \"TOKEN\", \"value\": \"hunter2\"}]}" | lwj cron import - &&
    id=$(TOKEN=hunter2 lwj submit --wait true) && kvs copy lwj.$id kept && kvs link lwj.$id alias &&
    kvs put lwj.environ.TOKEN=hunter2 "lwj.$id.0={\"environ\": {\"TOKEN\": \"hunter2\"}}" my.environ=test &&
    { kvs dir -R && kvs dir alias && kvs watch -oR -c 0 . && kvs watch -o -c 0 lwj.$id.environ; } >seen &&
    test_grep "^lwj.$id.environ = .*kvs get" seen && test_grep "^my.environ = test" seen &&
    test_grep ! hunter2 seen &&
    kvs get lwj.$id.environ >seen && test_grep hunter2 seen
'

test_expect_success 'control characters in a name or a command are shown as escapes' '
    id=$(lwj submit -J "name$escape[2J" "command$escape]0;title") &&
    test_expect_code 127 lwj wait $id 2>seen &&
    views $id >>seen 2>&1 &&
    lwj logs $id >>seen 2>&1 &&
    test_must_fail lwj cancel --name "other$escape[2J" 2>>seen &&
    test_grep "name.x1b\[2J" seen &&
    test_grep ! "$escape" seen
'

test_done
