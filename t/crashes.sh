# shellcheck shell=sh
#
# For the tests that kill parts of an instance.

# resumable NAME [OPTIONS]: start or resume an instance in the state folder NAME, for this test.
resumable() {
    FLUX_URI=$(FLUX_URI='' lwj start --detach --state-dir "$@") && export FLUX_URI &&
        test_when_finished "FLUX_URI=$FLUX_URI lwj stop --force 2>/dev/null || :"
}

# kill_now PID...: SIGKILL, with none able to act on the death of another.
kill_now() {
    kill -STOP "$@" && kill -KILL "$@" &&
        for pid in "$@"; do wait_until threads_are_gone "$pid" || return 1; done
}

# threads_are_gone PID: a process shows as a zombie while its other threads still hold its sockets and locks.
threads_are_gone() { ! grep -qs '^State:.[^Z]' "/proc/$1"/task/*/status; }

# parent_of PID
parent_of() { awk '$1 == "PPid:" { print $2 }' "/proc/$1/status"; }

broker_pid() { lwj getattr broker.pid; }

# shell_pid: rank 0's. It needs no free core.
shell_pid() { wreckrun -I sh -c "echo \$PPID" </dev/null; }

# broker_of RANK, shell_of RANK: their process ids.
broker_of() { lwj exec -n -r "$1" lwj getattr broker.pid; }
shell_of() {
    wreckrun -I -N "$(lwj getattr size)" sh -c "test \$FLUX_NODE_ID != $1 || echo \$PPID" </dev/null
}

# counting NAME: a shell line that notes its job shell in NAME.shell, and counts aloud until `check_count`.
counting() {
    echo "n=1; echo 1; echo \$PPID >$1.shell
        until test -e $1.enough || test \$n = 2000000; do n=\$((n + 1)); echo \$n; done; echo \$n >$1.last"
}

# check_count ID NAME: end that job. Its output lacks no number, and has none twice.
check_count() {
    : >"$2.enough" && lwj wait "$1" && lwj logs "$1" >"$2.out" && seq "$(cat "$2.last")" | cmp - "$2.out"
}

# info_field ID NAME: as lwj info gives it, in JSON.
info_field() { lwj info "$1" --json >field.json && json_fields field.json "$2" | sed 's/^.//; s/.$//'; }

# all_are_gone FILE...: no process is left of those whose ids are listed.
all_are_gone() {
    cat "$@" | while read -r pid; do
        process_is_gone "$pid" || test_fail "process $pid is alive" || return 1
    done
}

# none_is_gone FILE...
none_is_gone() {
    cat "$@" | while read -r pid; do
        ! process_is_gone "$pid" || test_fail "process $pid is dead" || return 1
    done
}
