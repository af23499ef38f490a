#!/bin/sh
test_description='the default instance'
. "$(dirname "$0")/harness.sh"
test_at_exit 'lwj stop --force'

# A plain rm -r fails if the broker puts its socket back in the midst of it.
remove_at_once() { mv "$1" "$1.gone" && rm -r "$1.gone"; }

# An instance that idles out so soon may end before its starter has reached it. Nothing is recorded then.
submit_briefly() { LWJ_CONFIG=brief.toml lwj submit "$@" >id; }

test_expect_success 'lwj stop does not start one' '
    lwj stop &&
    test ! -e "$LWJ_STATE_DIR/$(uname -n)"
'

test_expect_success '20 racers start exactly one' '
    racers= &&
    for racer in $(seq 20); do
        { lwj getattr broker.pid >pid.$racer & } && racers="$racers $!" || return 1
    done &&
    for racer in $racers; do wait $racer || return 1; done &&
    test_prints "$(lwj getattr broker.pid)" sort -u pid.*
'

test_expect_success 'its socket is remade if removed' '
    uri=$(lwj getattr local-uri) &&
    folder=$(dirname "$(lwj getattr rundir)") &&
    remove_at_once "$folder" &&
    test_prints "$(cat pid.1)" lwj getattr broker.pid &&
    test_prints ok env FLUX_URI="$uri" wreckrun echo ok
'

test_expect_success 'each batch allocation has its own' '
    test_when_finished "SLURM_JOB_ID=77 lwj stop" &&
    test "$(SLURM_JOB_ID=77 SLURM_STEP_NUM_TASKS=2 lwj getattr broker.pid)" -ne "$(cat pid.1)" &&
    test -d "$LWJ_STATE_DIR/$(uname -n)-slurm-77"
'

test_expect_success 'it holds no descriptor of its starter, and its jobs outlive that session' '
    kvs put kept=yes && lwj stop &&
    { setsid sh -c "lwj submit gated long touch survived 7>&1 && kill -HUP 0" | cat >id; } &&
    await_gate long && open_gate long &&
    lwj wait "$(cat id)" &&
    test -e survived
'

test_expect_success 'it ends when idle, but not while a job runs, and resumes' '
    lwj stop &&
    printf "[instance]\nidle-timeout = 0.1\n" >brief.toml &&
    wait_until submit_briefly gated busy sh -c "lwj getattr broker.pid >pid" &&
    id=$(cat id) &&
    await_gate busy && open_gate busy &&
    wait_until test -s pid && wait_until process_is_gone "$(cat pid)" &&
    test_prints yes kvs get kept &&
    test_prints complete kvs get -j "lwj.$id.state" &&
    test_prints $((id + 1)) lwj submit true
'

test_expect_success 'a bad settings file is named by the command that would start it' '
    lwj stop --force &&
    echo "[instance" >broken.toml &&
    test_refused "broken.toml.* no valid TOML" env LWJ_CONFIG=broken.toml kvs get kept
'

test_done
