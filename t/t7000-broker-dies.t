#!/bin/sh
test_description='a broker that is killed is replaced, and nothing is lost'
. "$(dirname "$0")/harness.sh"
. "$TEST_DIR/crashes.sh"

test_expect_success 'with 2 jobs running and 5 queued, each runs once and keeps its exit code' '
    resumable seven --cores 2 &&
    lwj submit --array 1-7 gated seven sh -c "echo {{index}} >>ran; echo out{{index}}; exit {{index}}" &&
    await_gate seven 2 &&
    broker=$(broker_pid) && kill_now "$broker" &&
    test "$(broker_pid)" -ne "$broker" &&
    none_is_gone seven.arrived && test_line_count 2 seven.arrived &&
    { lwj wait --all & } && kill_now "$(broker_pid)" &&
    open_gate seven && test_expect_code 7 wait $! &&
    test_prints "$(seq 7)" sort ran &&
    lwj jobs --all --json >listed && test_prints "$(seq 7 | sed "s/.*/[&]/")" json_fields listed exit_code &&
    test_prints out1 lwj logs 1 &&
    lwj dmesg >log && test_grep "restarted on" log
'

test_expect_success 'an adopted job keeps its GPU, and drains, keys and watchers last' '
    resumable cards --cores 4 --gpus 3 &&
    lwj drain --gpu 2 && kvs put answer=1 &&
    { kvs get -w -c 2 answer >watched & } && wait_until test -s watched &&
    lwj submit -g 1 gated first && await_gate first &&
    kill_now "$(broker_pid)" &&
    test_prints 1 wreckrun -g 1 printenv CUDA_VISIBLE_DEVICES &&
    id=$(lwj submit -g 2 printenv CUDA_VISIBLE_DEVICES) &&
    test_prints \"submitted\" info_field "$id" state &&
    open_gate first && lwj wait --all && test_prints 0,1 lwj logs "$id" &&
    kvs put answer=2 && wait $! && test_prints "$(seq 2)" cat watched
'

test_expect_success 'the memory that its jobs have reserved is kept from other instances meanwhile' '
    resumable neighbour && other=$FLUX_URI && resumable reserving &&
    most=$(lwj resources --json | sed -n "s/.*\"mem\": \(.*\),/\1/p") &&
    first=$(lwj submit --mem $((most * 3 / 4))B gated reserved) && await_gate reserved &&
    second=$(FLUX_URI=$other lwj submit --mem $((most * 3 / 4))B true) &&
    shell=$(shell_pid) && broker=$(broker_pid) && kill -STOP "$shell" && kill_now "$broker" &&
    { FLUX_URI=$other wreckrun --mem 50M true && FLUX_URI=$other field "$second" state >state; kill -CONT "$shell"; } &&
    test_prints submitted cat state && open_gate reserved && lwj wait "$first" && FLUX_URI=$other lwj wait "$second"
'

test_expect_success 'a start request that never reached the shell is made again, and so is a cancellation' '
    resumable frozen --cores 8 &&
    doomed=$(lwj submit gated doomed) && await_gate doomed &&
    shell=$(shell_pid) && kill -STOP "$shell" &&
    # More than the socket holds, so that what follows is still with the broker when it dies.
    big=$(head -c 100000 /dev/zero | tr "\0" x) &&
    for filler in 1 2 3 4 5 6; do
        A=$big B=$big C=$big lwj submit sh -c "echo $filler >>granted" || return 1
    done &&
    lwj submit sh -c "echo 7 >>granted" && lwj cancel "$doomed" &&
    kill_now "$(broker_pid)" && kill -CONT "$shell" &&
    test_expect_code 143 lwj wait --all &&
    test_prints "$(seq 7)" sort granted
'

test_expect_success 'jobs that were prefetched go on while there is no broker, and run once' '
    resumable ahead --cores 1 &&
    lwj submit --array 1-300 sh -c "echo {{index}} >>indexes; test {{index}} != 150 || gated middle" &&
    await_gate middle && broker=$(broker_pid) && kill -STOP "$broker" &&
    open_gate middle && kill_now "$broker" &&
    lwj wait --all && test_prints "$(seq 300)" sort -n indexes
'

test_expect_success 'a submission that is sent twice makes one job' '
    resumable twice &&
    python3 - <<-\END &&
	import os
	from lwj.client import connect
	from lwj.job.submitter import build_request, submission
	body, client = submission(build_request({}, ["true"])), connect()
	first = client.call("job.add", body)
	os.kill(int(client.call("attr.get", {"name": "broker.pid"})["value"]), 9)
	assert client.call("job.add", body, repeatable=True) == first
	END
    test_prints 1 lwj last
'

test_expect_success 'the default instance needs no command to go on, even with its sockets removed' '
    unset FLUX_URI && test_when_finished "lwj stop --force" &&
    id=$(lwj submit gated default) && lwj submit --after "$id" touch unattended && await_gate default &&
    broker=$(broker_pid) && rundir=$(lwj getattr rundir) &&
    kill -STOP "$broker" && rm -r "$rundir" && kill_now "$broker" &&
    open_gate default && wait_until test -e unattended
'

test_expect_success 'lwj start carries on with its command, and leaves nothing' '
    test_expect_code 5 lwj start --cores 1 --state-dir started "
        lwj getattr rundir >rundir && lwj submit gated inside && lwj submit touch finished &&
        kill -9 \$(lwj getattr broker.pid) && wreckrun -I touch inside.open && exit 5" &&
    test -e finished && test ! -e "$(cat rundir)" &&
    lwj start --state-dir started "kill -9 \$(lwj getattr broker.pid) && lwj stop"
'

test_expect_success 'clients wait even if the broker dies before its shell has loaded' '
    patched_install slow && cat >slow/patch.py <<-\END &&
	import os, sys
	if "lwj_shell" in sys.orig_argv:
	    os.system("gated loading")
	END
    FLUX_URI=$(FLUX_URI= slow/bin/lwj start --detach --state-dir early) && export FLUX_URI &&
    test_when_finished "open_gate loading && lwj stop" &&
    rundir=$(lwj getattr rundir) && kill_now "$(broker_pid)" &&
    { lwj getattr rank & } &&
    python3 -c "import sys, lwj.host.restart_lock as v; sys.exit(not v.is_kept(sys.argv[1]))" "$rundir" &&
    open_gate loading && wait $!
'

test_expect_success 'if brokers keep dying, clients are told, and the tasks are kept for a later one' '
    printf "[instance]\nsilence = 1\n" >config.toml &&
    resumable stubborn --config config.toml &&
    id=$(lwj submit gated kept sh -c "exit 3") && await_gate kept &&
    broker=$(broker_pid) && echo "[instance" >config.toml && kill_now "$broker" &&
    test_refused "nobody serves" lwj jobs &&
    wait_until grep "giving up" stubborn/broker.log && test_grep "no valid TOML" stubborn/broker.log &&
    none_is_gone kept.arrived && open_gate kept &&
    resumable stubborn && test_expect_code 3 lwj wait "$id"
'

test_expect_success 'an instance that cannot resume tells its clients, kills its tasks and leaves nothing' '
    FLUX_URI=$(FLUX_URI= lwj start --detach) && export FLUX_URI &&
    statedir=$(lwj getattr statedir) && rundir=$(lwj getattr rundir) &&
    { wreckrun gated passing 2>said & } && await_gate passing &&
    kill_now "$(broker_pid)" &&
    test_must_fail wait $! && test_grep "has gone" said &&
    wait_until all_are_gone passing.arrived &&
    wait_until test ! -e "$statedir" && wait_until test ! -e "$rundir"
'

test_expect_success 'lwj stop ends the instance even if the broker dies meanwhile' '
    printf "[jobs]\nkill-grace = 1000\n" >patient.toml &&
    resumable stopping --config patient.toml &&
    lwj submit sh -c "trap \"touch told\" TERM; echo \$\$ >pid; until test -e go; do sleep 0.05; done" &&
    wait_until test -s pid && broker=$(broker_pid) &&
    { lwj stop --force & } && wait_until test -e told &&
    kill_now "$broker" && wait $! && wait_until all_are_gone pid
'

test_done
