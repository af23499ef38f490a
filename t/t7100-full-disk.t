#!/bin/sh
test_description='a full disk, on a small file system of our own'
# Such a file system can be mounted only in a namespace, which the whole file must then be in.
if test -z "${TEST_MAY_MOUNT-}" && unshare -rm mount -t tmpfs small /tmp 2>/dev/null; then
    exec env TEST_MAY_MOUNT=yes unshare -rm "$0" "$@"
fi
. "$(dirname "$0")/harness.sh"
test -n "${TEST_MAY_MOUNT-}" || test_skip_all 'needs user and mount namespaces'

mkdir disk && mount -t tmpfs -o size=12m small disk || exit 1
test_at_exit 'umount -l disk'
test_under_lwj --cores 2 --state-dir disk/state

full='cannot write to .*disk/state.: No space left on device.*lwj purge'
fill() { ! cat /dev/zero >>disk/filler 2>/dev/null; }
start() { lwj start --detach --cores 2 --state-dir "$@"; }

test_expect_success 'what could never fit is refused, and holds nothing else up' '
    test_refused "No space left on device for [0-9.]+M" lwj submit --array 1-1000000 true &&
    head -c 8000000 /dev/zero >big &&
    test_refused "No space left on device for" kvs put -r big=- <big &&
    test_prints 1 lwj submit --wait head -c 3000000 /dev/zero
'

test_expect_success 'setup: two jobs run, two wait, and the disk fills' '
    kvs put kept=yes spare=1 &&
    test_prints 2 lwj submit gated work sh -c "echo result; exit 3" &&
    test_prints 3 lwj submit gated never true &&
    await_state 2 running && await_state 3 running && await_gate never &&
    test_prints 4-5 lwj submit --array 1-2 touch ran.{{index}} &&
    fill
'

test_expect_success 'submissions and writes are refused with the cause, and leave nothing' '
    test_refused "$full" lwj submit true &&
    test_refused "$full" wreckrun true &&
    test_refused "$full" lwj rerun 1 &&
    test_refused "$full" kvs put kept=no new=1 &&
    test_prints 5 lwj last &&
    test_prints yes kvs get kept &&
    test_must_fail kvs get new &&
    lwj dmesg >log && test_grep "$full" log
'

test_expect_success 'a running job ends unharmed; its result is kept, and its lost output is marked' '
    open_gate work &&
    test_expect_code 3 lwj wait 2 &&
    kvs get lwj.2.errors >errors &&
    test_grep "7 bytes of output were lost: No space left" errors
'

test_expect_success 'no job starts, and those that wait say why' '
    kvs get lwj.4.reason >reason &&
    test_grep "$full" reason &&
    test ! -e ran.1
'

test_expect_success 'jobs can be cancelled, keys removed, and all of it dumped elsewhere' '
    lwj cancel 5 3 &&
    test_expect_code 143 lwj wait 3 &&
    kvs unlink spare &&
    lwj dump saved.tar &&
    lwj restore --state-dir copy saved.tar &&
    test_prints cancelled lwj start --state-dir copy kvs get -j lwj.5.state &&
    test_refused "cannot dump to .disk/saved.tar.: No space" lwj dump disk/saved.tar &&
    test_prints "$(printf "filler\nstate")" ls -A disk
'

test_expect_success 'a purge makes room, and all goes on by itself' '
    test_prints "purged 1 job" lwj purge 1 &&
    lwj wait 4 &&
    test -e ran.1 && test ! -e ran.2 &&
    kvs put kept=still &&
    test_prints 6 lwj submit --wait head -c 1000000 /dev/zero
'

test_expect_success 'an instance stops on a full disk, and starts there again with all that it had' '
    test_prints 7 lwj submit --hold true &&
    fill &&
    lwj stop --force &&
    fill &&
    start disk/state &&
    test_prints still kvs get kept &&
    test_prints 3 kvs get lwj.2.exit_code &&
    test_refused "$full" lwj submit true
'

test_expect_success 'a purge works there too, with no reserve to draw on' '
    test_prints "purged 1 job" lwj purge 6 &&
    wait_until lwj release 7 &&
    lwj wait 7
'

test_expect_success 'a new instance says why it cannot start, and can once there is room' '
    fill &&
    test_refused "cannot open the store .*disk is full.*room" start disk/new &&
    rm disk/filler &&
    test_prints ok lwj start --state-dir disk/new wreckrun echo ok
'

test_expect_success 'while the folder of the sockets is full, jobs wait, also through a stop, and then run once' '
    export LWJ_RUNTIME_DIR="$PWD/disk/run" &&
    FLUX_URI=$(start elsewhere) &&
    test_when_finished "lwj stop --force" &&
    lwj submit --hold --array 1-20 sh -c "echo {{index}} >>once" &&
    fill &&
    lwj release --all &&
    lwj cancel 1 && ! lwj wait 1 &&
    lwj stop --force &&
    test ! -e once &&
    rm disk/filler &&
    start elsewhere &&
    lwj wait 2-20 &&
    seq 2 20 >expected && sort -n once | test_cmp expected -
'

test_expect_success 'a purge makes room however long the history is' '
    mkdir large && mount -t tmpfs -o size=100m large large && test_when_finished "umount -l large" &&
    test_when_finished "lwj stop --force; FLUX_URI=$FLUX_URI" && FLUX_URI=$(start large/state) &&
    lwj submit --hold --array 1-80000 true && lwj cancel --all && lwj submit --wait --array 1-200 true &&
    ! cat /dev/zero >large/filler &&
    test_prints "purged 80200 jobs" lwj purge --all && wait_until wreckrun -i none true
'

test_done
