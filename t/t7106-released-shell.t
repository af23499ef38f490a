#!/bin/sh
test_description='a real shell of the last release is adopted with all that it holds, and ends with its last job'
. "$(dirname "$0")/harness.sh"
. "$TEST_DIR/crashes.sh"
. "$TEST_DIR/engines/common.sh"
. "$TEST_DIR/release.sh"

PACKAGES='lwj lwj_broker lwj_shell lwj_cmd lwj_lua'

# upgrade VENV: replace its packages with today's, as pip would.
upgrade() {
    for package in $PACKAGES; do
        today=$(python3 -P -c "import $package; print($package.__path__[0])") &&
            old=$(echo "$1"/lib/*/site-packages/"$package") &&
            rm -r "$old" && cp -Rp "$today" "$old" || return 1
    done
}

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
            sh -c "echo \$PPID >$1.shell{{index}}; echo {{index}} | tee -a $1.indexes
                test {{index}} != 3 || gated $1.array" &&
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
        test -s "$1.shell4" && ! grep -xf "$1.shell4" "$1.shells" &&
        test_prints submitted field 15 state &&

        open_gate "$1.input" && wait "$pipeline" &&
        { echo first && seq 100000 && echo 'exit code 4'; } >expected && test_cmp expected "$1.piped" &&

        open_gate "$1.running" && test_expect_code 3 lwj wait 1 && lwj wait 15 &&
        test_line_count "$size" "$1.running.arrived" &&
        lwj logs 1 >out && test_prints "$size" grep -c before out && test_prints "$size" grep -c after out &&
        wait_until all_are_gone "$1.shells" && lwj stop
}

# stop_when_finished NAME
stop_when_finished() {
    test_when_finished "open_gate $1.input; FLUX_URI=$FLUX_URI lwj stop --force 2>/dev/null; unset FLUX_URI"
}

# start_released NAME [OPTIONS]: an instance of the release, from the installation NAME, for this test.
start_released() {
    name=$1 && shift && install_release "$name" &&
        FLUX_URI=$(lwj_of "$name" start --detach --state-dir "$name.state" "$@") && export FLUX_URI &&
        stop_when_finished "$name"
}

# run_on_both NAME: on each of two ranks, job 1 runs under the old shell, and job 2 under the new one.
# Their gates are NAME.old and NAME.new, and NAME.old.shells and NAME.new.shells list those shells.
run_on_both() {
    start_released "$1" --size 2 --cores 2 &&
        released submit -N 2 sh -c "echo \$PPID >>$1.old.shells; gated $1.old echo survived" &&
        await_gate "$1.old" 2 && upgrade "$1" && lwj restart &&
        lwj submit -N 2 sh -c "echo \$PPID >>$1.new.shells; gated $1.new echo survived" &&
        await_gate "$1.new" 2 && ! grep -xf "$1.old.shells" "$1.new.shells"
}

# survives ID GATE, is_lost ID GATE: what becomes of a job of run_on_both. Either way, it has run once.
survives() {
    open_gate "$2" && lwj wait "$1" && test_prints "$(lines survived survived)" lwj logs "$1" &&
        test_line_count 2 "$2.arrived"
}
is_lost() {
    ! lwj wait "$1" && info_field "$1" reason | grep -E "job shell .* died|ended with the broker" &&
        all_are_gone "$2.arrived" && test_line_count 2 "$2.arrived"
}

test_expect_success 'setup: the release is installed, and is what its commands import' '
    python3 -m compileall -q release/lwj release/*/lwj_* && install_release client &&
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

test_expect_success 'after an upgrade in place, lwj restart brings a new broker, which adopts every rank' '
    install_release upgraded && echo "jobs.kill-grace = 7" >settings.toml &&
    FLUX_URI=$(lwj_of upgraded start --detach --size 2 --cores 3 --gpus 1 --mem 2G \
        --state-dir tree.state --config settings.toml -S colour=green) &&
    export FLUX_URI && stop_when_finished tree &&
    give_work tree &&
    test_refused "kill -KILL" lwj jobs &&
    upgrade upgraded && FLUX_URI=$(released exec -n -r 1 printenv FLUX_URI) lwj restart &&
    test_prints green lwj getattr colour &&
    lwj resources --json >resources.json && test_grep "\"mem\": 2147483648" resources.json &&
    check_adoption tree
'

test_expect_success 'so it does in the default instance' '
    install_release default && test_when_finished "lwj stop --force 2>/dev/null || :" &&
    lwj_of default submit gated default sh -c "exit 3" && await_gate default &&
    released submit --after-any 1 touch unattended &&
    upgrade default && lwj restart &&
    open_gate default && wait_until test -e unattended &&
    test_expect_code 3 lwj wait 1 && test_line_count 1 default.arrived
'

test_expect_success 'and under lwj start CMD, with the remaining options on its command line' '
    install_release started &&
    echo "{\"name\": \"gpu\", \"addresses\": [\"found\"]}" >gpus.json &&
    lines "#!/bin/sh" "cat $PWD/gpus.json" >list-gpus && chmod +x list-gpus &&
    { lwj_of started start --no-sched --gpu-discovery ./list-gpus --state-dir started.state \
        "echo \$FLUX_URI >uri; gated starter" & } && starter=$! &&
    await_gate starter && FLUX_URI=$(cat uri) && export FLUX_URI &&
    test_when_finished "open_gate starter; open_gate started; unset FLUX_URI" &&
    released submit gated started sh -c "exit 3" && await_gate started &&
    upgrade started && lwj restart &&
    open_gate started && test_expect_code 3 lwj wait 1 &&
    lwj resources --json >resources.json && test_grep "\"found\"" resources.json &&
    open_gate starter && wait "$starter"
'

test_expect_success 'lwj restart refuses a scratch instance, and tells of an installation that is still old' '
    FLUX_URI=$(released start --detach) && export FLUX_URI && stop_when_finished scratch &&
    test_refused "without --state-dir.*use lwj stop" lwj restart && lwj stop &&
    FLUX_URI=$(env -u FLUX_URI client/bin/python -P -m lwj_cmd start --detach --state-dir stale.state) &&
    stop_when_finished stale &&
    test_refused "the new broker is lwj 0.1.0.*install lwj [0-9.]+ there" lwj restart
'

test_expect_success 'old jobs get signals, cancels and walltimes, and the last one its postscript' '
    start_released control --cores 4 &&
    released submit sh -c "trap \"echo warned; exit 5\" USR1; echo \$PPID >control.shell; gated control.0" &&
    released submit gated control.1 && released submit -T 1h gated control.2 &&
    released submit -p "gated control.postscript touch control.done" gated control.3 &&
    for job in 0 1 2 3; do await_gate control.$job || return 1; done &&
    upgrade control && lwj restart &&
    lwj kill -s USR1 1 && test_expect_code 5 lwj wait 1 && lwj logs 1 2>&1 | grep -x warned &&
    lwj cancel 2 && test_expect_code 143 lwj wait 2 &&
    lwj update -T 1s 3 && ! lwj wait 3 && info_field 3 reason | grep walltime &&
    none_is_gone control.shell &&
    open_gate control.3 && lwj wait 4 && wait_until all_are_gone control.shell &&
    open_gate control.postscript && wait_until test -e control.done
'

test_expect_success 'output from another rank comes whole and once, through a restart and a crash' '
    start_released output --size 2 --cores 2 &&
    released wreckrun sh -c "echo \$PPID" >output.spooler </dev/null &&
    released drain 0 &&
    released submit sh -c "$(counting old)" && wait_until test -s old.shell &&
    upgrade output && lwj restart &&
    lwj submit sh -c "$(counting new)" && wait_until test -s new.shell &&
    kill_now "$(broker_pid)" &&
    check_count 3 new && none_is_gone output.spooler &&
    check_count 2 old && wait_until all_are_gone old.shell output.spooler && none_is_gone new.shell
'

test_expect_success 'a crash of the broker harms neither shell, and nor does the end of the old one then' '
    run_on_both crash &&
    kill_now "$(broker_pid)" && lwj restart &&
    survives 1 crash.old && wait_until all_are_gone crash.old.shells &&
    survives 2 crash.new && none_is_gone crash.new.shells
'

test_expect_success 'a crash of the new shells takes only their job' '
    run_on_both young &&
    kill_now $(cat young.new.shells) &&
    is_lost 2 young.new && wreckrun -N 2 true && survives 1 young.old
'

test_expect_success 'a crash of an old shell takes only its job' '
    run_on_both aged &&
    kill_now "$(head -1 aged.old.shells)" &&
    is_lost 1 aged.old && survives 2 aged.new
'

test_expect_success 'so it does if the broker dies with the old shells' '
    run_on_both together &&
    kill_now "$(broker_pid)" $(cat together.old.shells) &&
    is_lost 1 together.old && survives 2 together.new
'

test_expect_success 'if all of them die, the next start kills what each had left' '
    run_on_both all &&
    kill_now "$(broker_pid)" "$(broker_of 1)" $(cat all.old.shells all.new.shells) &&
    resumable all.state --size 2 --cores 2 &&
    is_lost 1 all.old && is_lost 2 all.new
'

test_expect_success 'lwj stop ends the shells of both versions, and records both jobs' '
    run_on_both stop &&
    lwj stop --force && all_are_gone stop.???.arrived && wait_until all_are_gone stop.???.shells &&
    resumable stop.state --size 2 --cores 2 &&
    test_expect_code 143 lwj wait 1 && test_expect_code 143 lwj wait 2
'

# The release looks for these by name, to see whether a broker runs or is to come.
test_expect_success 'the locks and the socket of an instance have the names that the release knows' '
    resumable names --size 2 && test_when_finished "unset FLUX_URI" &&
    rundir=$(lwj getattr rundir) &&
    for lock in names/owner "$rundir/vigil" "$rundir/../1/owner" "$rundir/../1/vigil"; do
        test_expect_code 9 flock --nonblock --conflict-exit-code 9 "$lock" true || return 1
    done &&
    test_equal "local://$rundir/local" "$FLUX_URI"
'

test_lazy_prereq FAKE_NVML '(. "$TEST_DIR/fake_nvml.sh" && echo loaded) | grep -x loaded'

test_expect_success FAKE_NVML 'a GPU that the released shell has locked is left alone, also once it is adopted' '
    . "$TEST_DIR/fake_nvml.sh" && fake_gpus "80 0 H100" "80 0 H100" &&
    install_release locking &&
    uri=$(lwj_of locking start --detach --state-dir locking.state) &&
    test_when_finished "FLUX_URI=$uri lwj stop --force" &&
    FLUX_URI=$uri released submit -g 1 gated locked && await_gate locked &&
    test_prints 1 lwj start wreckrun -g 1 printenv CUDA_VISIBLE_DEVICES &&
    upgrade locking && FLUX_URI=$uri lwj restart &&
    test_prints 1 env FLUX_URI="$uri" wreckrun -g 1 printenv CUDA_VISIBLE_DEVICES &&
    test_prints 1 lwj start wreckrun -g 1 printenv CUDA_VISIBLE_DEVICES &&
    open_gate locked && FLUX_URI=$uri lwj wait 1 &&
    test_prints 0,1 lwj start wreckrun -g 2 printenv CUDA_VISIBLE_DEVICES
'

test_done
