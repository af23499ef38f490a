#!/bin/sh
test_description='a new broker adopts a real shell of the last release, with all that it holds'
. "$(dirname "$0")/harness.sh"
. "$TEST_DIR/crashes.sh"
. "$TEST_DIR/engines/common.sh"

RELEASE=b6f1a50
if ! git -C "$TEST_SOURCE" archive -o "$PWD/release.tar" $RELEASE 2>/dev/null; then
    test "$(git -C "$TEST_SOURCE" rev-parse --is-shallow-repository 2>/dev/null)" = false ||
        test_skip_all "the release, commit $RELEASE, needs a clone with its history; git fetch --unshallow gets that"
    skip_engine "this history lacks the release, commit $RELEASE"
fi
python3 -c 'import os; os.posix_spawnp("true", ["true"], {}, setsid=True)' 2>/dev/null ||
    test_skip_all 'the release does not run on this Python, whose posix_spawn lacks setsid'

DEPENDENCIES=$(python3 -c 'import msgpack, os; print(os.path.dirname(msgpack.__path__[0]))')
PACKAGES='lwj lwj_broker lwj_shell lwj_cmd lwj_lua'

# install_release VENV: a virtual environment with the release's packages, and this one's dependencies.
# Its brokers take every job for a short one, so that they prefetch under any load. The shell is unchanged.
install_release() {
    python3 -m venv --without-pip "$1" && site=$(echo "$PWD/$1"/lib/*/site-packages) &&
        cp -R release/lwj release/*/lwj_* release/bindings/lua/lwj_lua "$site" &&
        echo "$DEPENDENCIES" >"$site/dependencies.pth" &&
        echo 'def _chain_length(ran_for): return _LONGEST_CHAIN' >>"$site/lwj_broker/job/running/ahead.py"
}

# upgrade VENV: replace its packages with today's, as pip would.
upgrade() {
    for package in $PACKAGES; do
        today=$(python3 -P -c "import $package; print($package.__path__[0])") &&
            old=$(echo "$1"/lib/*/site-packages/"$package") &&
            rm -r "$old" && cp -R "$today" "$old" || return 1
    done
}

# released COMMAND...: a command of the release, from an installation that is never upgraded.
released() { "$TEST_SCRATCH/client/bin/python" -P -m lwj_cmd "$@"; }

# lwj_of VENV COMMAND...
lwj_of() { venv=$1 && shift && "$TEST_SCRATCH/$venv/bin/python" -P -m lwj_cmd "$@"; }

# is_prefetched ID, by the release's words.
is_prefetched() { released info "$1" --json | grep '"next after job'; }

# give_work NAME: fill an instance that has one or two ranks of 3 cores. Its gates and files start with NAME.
#   Job 1 runs on every rank and has a GPU.
#   Job 2 is between two pipes: its wreckrun has passed on one line, and more is to come.
#   Of the jobs 3 to 14, an array, only one fits at a time: job 6 runs, and job 7 is prefetched.
give_work() {
    size=$(released getattr size) &&
        released submit -N "$size" -g 1 \
            sh -c "echo \$PPID >>$1.shells; echo before; gated $1.running echo after; exit 3" &&
        await_gate "$1.running" "$size" &&
        {
            { echo first && gated "$1.input" seq 100000; } |
                { released wreckrun sh -c 'cat; exit 4' || echo "exit code $?"; } | cat >"$1.piped" &
        } && pipeline=$! &&
        wait_until test_prints first cat "$1.piped" &&
        released submit --array 0-11 -c "$size" \
            sh -c "echo {{index}} | tee -a $1.indexes; test {{index}} != 3 || gated $1.array" &&
        await_gate "$1.array" && wait_until is_prefetched 7 &&
        broker=$(released getattr broker.pid)
}

# check_adoption NAME: today's commands find the work of give_work going on, and see it through.
check_adoption() {
    wait_until lwj getattr broker.pid && test "$(broker_pid)" != "$broker" &&
        none_is_gone "$1.shells" "$1.running.arrived" "$1.array.arrived" &&
        for id in 1 2 6; do await_state "$id" running || return 1; done &&
        test_prints submitted field 7 state &&

        # The GPU is still taken, so a job that needs it starts only when job 1 has ended.
        test_prints 15 lwj submit -N "$size" -g 1 test -e "$1.running.open" &&
        open_gate "$1.array" && lwj wait 3-14 &&
        test_prints "$(seq 0 11)" sort -n "$1.indexes" &&
        test_prints 4 lwj logs 7 &&
        test_prints submitted field 15 state &&

        open_gate "$1.input" && wait "$pipeline" &&
        { echo first && seq 100000 && echo 'exit code 4'; } >expected && test_cmp expected "$1.piped" &&

        open_gate "$1.running" && test_expect_code 3 lwj wait 1 && lwj wait 15 &&
        test_line_count "$size" "$1.running.arrived" &&
        lwj logs 1 >out && test_prints "$size" grep -c before out && test_prints "$size" grep -c after out &&
        lwj stop && wait_until all_are_gone "$1.shells"
}

# stop_when_finished NAME
stop_when_finished() {
    test_when_finished "open_gate $1.input; FLUX_URI=$FLUX_URI lwj stop --force 2>/dev/null; unset FLUX_URI"
}

test_expect_success 'setup: the release is installed, and is what its commands import' '
    mkdir release && tar -C release -xf release.tar && install_release client &&
    client/bin/python -P -c "import lwj_shell; print(lwj_shell.__file__)" >out &&
    test_grep "^$PWD/client/" out
'

test_expect_success 'the shell is adopted by a broker that a command starts' '
    install_release removed &&
    options="--detach --cores 3 --gpus 1 --state-dir command.state" &&
    FLUX_URI=$(lwj_of removed start $options) && export FLUX_URI && stop_when_finished command &&
    give_work command &&
    test_refused "is in use by process $broker " env -u FLUX_URI lwj start $options &&
    rm removed/bin/python* && kill_now "$broker" &&
    test_prints "$FLUX_URI" env -u FLUX_URI lwj start $options &&
    check_adoption command
'

test_expect_success 'after an upgrade in place, the shell starts the new broker, which adopts every rank' '
    install_release upgraded && echo "jobs.kill-grace = 7" >settings.toml &&
    FLUX_URI=$(lwj_of upgraded start --detach --size 2 --cores 3 --gpus 1 --mem 2G \
        --state-dir tree.state --config settings.toml -S colour=green) &&
    export FLUX_URI && stop_when_finished tree &&
    give_work tree &&
    upgrade upgraded && kill_now "$broker" &&
    wait_until lwj getattr broker.pid &&
    test_prints green lwj getattr colour &&
    lwj resources --json >resources.json && test_grep "\"mem\": 2147483648" resources.json &&
    check_adoption tree
'

test_expect_success 'so does the shell of the default instance' '
    install_release default && test_when_finished "lwj stop --force 2>/dev/null || :" &&
    lwj_of default submit gated default sh -c "exit 3" && await_gate default &&
    released submit --after-any 1 touch unattended &&
    broker=$(released getattr broker.pid) &&
    upgrade default && kill_now "$broker" &&
    open_gate default && wait_until test -e unattended &&
    test_expect_code 3 lwj wait 1 && test_line_count 1 default.arrived
'

test_expect_success 'so does that of lwj start CMD, with the remaining options on its command line' '
    install_release started &&
    echo "{\"name\": \"gpu\", \"addresses\": [\"found\"]}" >gpus.json &&
    lines "#!/bin/sh" "cat $PWD/gpus.json" >list-gpus && chmod +x list-gpus &&
    { lwj_of started start --no-sched --gpu-discovery ./list-gpus --state-dir started.state \
        "echo \$FLUX_URI >uri; gated starter" & } && starter=$! &&
    await_gate starter && FLUX_URI=$(cat uri) && export FLUX_URI &&
    test_when_finished "open_gate starter; open_gate started; unset FLUX_URI" &&
    released submit gated started sh -c "exit 3" && await_gate started &&
    broker=$(released getattr broker.pid) &&
    upgrade started && kill_now "$broker" &&
    open_gate started && test_expect_code 3 lwj wait 1 &&
    lwj resources --json >resources.json && test_grep "\"found\"" resources.json &&
    open_gate starter && wait "$starter"
'

# The release looks for these by name, to see whether a broker runs or is to come, and to reach a shell.
test_expect_success 'the locks and sockets of an instance have the names that the release knows' '
    resumable names --size 2 && test_when_finished "unset FLUX_URI" &&
    rundir=$(lwj getattr rundir) &&
    for lock in names/owner "$rundir/vigil" "$rundir/../1/owner" "$rundir/../1/vigil"; do
        test_expect_code 9 flock --nonblock --conflict-exit-code 9 "$lock" true || return 1
    done &&
    test -S "$rundir/shell" && test_equal "local://$rundir/local" "$FLUX_URI"
'

test_lazy_prereq FAKE_NVML '(. "$TEST_DIR/fake_nvml.sh" && echo loaded) | grep -x loaded'

test_expect_success FAKE_NVML 'a GPU that the released shell has locked is left alone, also once it is adopted' '
    . "$TEST_DIR/fake_nvml.sh" && fake_gpus "80 0 H100" "80 0 H100" &&
    install_release locking &&
    uri=$(lwj_of locking start --detach --state-dir locking.state) &&
    test_when_finished "FLUX_URI=$uri lwj stop --force" &&
    FLUX_URI=$uri released submit -g 1 gated locked && await_gate locked &&
    test_prints 1 lwj start wreckrun -g 1 printenv CUDA_VISIBLE_DEVICES &&
    broker=$(FLUX_URI=$uri released getattr broker.pid) &&
    upgrade locking && kill_now "$broker" &&
    test_prints 1 env FLUX_URI="$uri" wreckrun -g 1 printenv CUDA_VISIBLE_DEVICES &&
    test_prints 1 lwj start wreckrun -g 1 printenv CUDA_VISIBLE_DEVICES &&
    open_gate locked && FLUX_URI=$uri lwj wait 1 &&
    test_prints 0,1 lwj start wreckrun -g 2 printenv CUDA_VISIBLE_DEVICES
'

test_done
