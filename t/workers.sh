# shellcheck shell=sh
#
# For the tests of workers.

# worker_settings [TIMEOUT [SILENCE]]: instances that start from now on invite on loopback alone, unless INTERFACE says.
worker_settings() {
    LWJ_CONFIG=$TEST_SCRATCH/workers.toml && export LWJ_CONFIG &&
        printf '[instance]\ninterface = "%s"\nsilence = %s\n[workers]\ntimeout = %s\n' \
            "${INTERFACE:-lo}" "${2:-300}" "${1:-600}" >"$LWJ_CONFIG"
}

# worker_field NAME FIELD: as lwj workers list gives it, with a string bare.
worker_field() {
    python3 -c 'import sys; from lwj.client import connect
listing = connect().call("workers.list", repeatable=True)
print(*(each[sys.argv[2]] for each in listing["workers"] if each["name"] == sys.argv[1]))' "$@"
}

# await_worker NAME STATE: an empty STATE means that it is gone.
await_worker() { wait_until test_prints "$2" worker_field "$1" state; }

# worker NAME [OPTIONS]: join by the file `invitation`, for this test. Its process id is in NAME.pid, its
# messages are in NAME.log, and its environment has WORKER=NAME. ON may hold a command to run it under.
worker() {
    local name="$1"
    shift
    # shellcheck disable=SC2086  # a list of words
    { WORKER=$name ${ON:-} lwj join invitation --name "$name" "$@" 2>"$name.log" & } && echo $! >"$name.pid" &&
        test_when_finished "kill $! 2>/dev/null; wait $!; :" &&
        wait_until grep -q "joined as" "$name.log" &&
        wait_until eval "worker_field $name state | grep -qE 'idle|busy'"
}

# await_exit NAME CODE: the worker's lwj join ends so.
await_exit() { wait_until process_is_gone "$(cat "$1.pid")" && test_expect_code "$2" wait "$(cat "$1.pid")"; }

# broker_of_worker NAME: its process id, whether or not it is connected.
broker_of_worker() { pgrep -P "$(cat "$1.pid")"; }
