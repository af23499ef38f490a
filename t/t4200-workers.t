#!/bin/sh
test_description='workers that join with an invitation, and leave'
. "$(dirname "$0")/harness.sh"
. "$TEST_DIR/crashes.sh"
. "$TEST_DIR/workers.sh"

worker_settings

# ports_of PID: the TCP ports on which it listens.
ports_of() {
    python3 -c 'import psutil, sys
print(*(each.laddr.port for each in psutil.Process(int(sys.argv[1])).net_connections() if each.status == "LISTEN"))' "$1"
}

# invitation_with NAME JSON: a copy of the invitation with one member changed.
invitation_with() {
    python3 -c 'import json, sys
print(json.dumps(json.load(open("invitation")) | {sys.argv[1]: json.loads(sys.argv[2])}))' "$@"
}

test_expect_success 'no port is open before the first invitation, which is a private file' '
    resumable first --cores 1 && test_prints "" worker_field any state &&
    test_prints "" ports_of "$(broker_pid)" &&
    test_refused "cannot write .*absent/file" lwj invite absent/file && test_prints "" ports_of "$(broker_pid)" &&
    wreckrun -g 1 true && test_prints true field 1 placeholder-gpus &&
    echo old >invitation && chmod 666 invitation && lwj invite invitation &&
    test_prints 600 stat -c %a invitation && test_prints 600 stat -c %a first/key.pem &&
    test_prints "[$(ports_of "$(broker_pid)")]" json_fields invitation port
'

test_expect_success 'then a GPU job waits for a worker, after a restart too, and runs there' '
    resumable first --cores 1 &&
    id=$(lwj submit -g 2 sh -c "echo \$CUDA_VISIBLE_DEVICES; lwj getattr rank; kvs put said=hello" 2>note) &&
    test_grep "waits for a worker" note && field "$id" reason >reason && test_grep "waiting for a worker" reason &&
    worker box --gpus 2 --cores 1 && lwj wait "$id" &&
    test_prints "$(lines 0,1 1)" lwj logs "$id" && test_prints hello kvs get said
'

test_expect_success 'a wrong invitation is turned away, and so is a revoked one' '
    resumable guarded --cores 1 && lwj invite stranger && cp stranger invitation &&
    invitation_with credential \"guess\" >wrong && test_refused "invitation is wrong" lwj join wrong &&
    lwj dmesg >log && test_grep "turned away 127.0.0.1" log &&
    (FLUX_URI= lwj start lwj invite other) &&
    invitation_with certificate "$(json_fields other certificate | tr -d "[]")" >pinned &&
    test_refused "another key.*of another instance" lwj join pinned &&
    worker idle --cores 2 && id=$(lwj submit -c 2 gated last) && await_gate last &&
    lwj invite --revoke 2>note && test_grep "jobs still run on idle" note &&
    test_refused "was revoked" lwj join invitation &&
    open_gate last && lwj wait "$id" && await_exit idle 0 && test_grep "invitation was revoked" idle.log &&
    wait_until test_prints "" ports_of "$(broker_pid)" && test_refused "needs 2 cores" lwj submit -c 2 true &&
    test_refused "cannot reach the instance.*lwj start --on" lwj join invitation
'

test_expect_success 'bad input gets one line' '
    resumable input --cores 1 && lwj invite invitation &&
    test_refused "either a FILE" lwj invite && test_refused "no plain file" lwj invite . &&
    test_refused "cannot read" lwj join absent &&
    for text in "" "[]" "{}" "$(head -n 4 invitation)" "$(invitation_with port 70000)" "$(invitation_with addresses [])"; do
        echo "$text" >bad && test_refused "no whole invitation" lwj join bad || return 1
    done &&
    invitation_with certificate \"AAAA\" >bad && test_refused "certificate is damaged" lwj join bad &&
    test_refused "cannot name a worker" lwj join invitation --name 1-3 &&
    CUDA_VISIBLE_DEVICES=0 test_refused "gpus 2 is more than" lwj join invitation --gpus 2 &&
    { printf "\357\273\277" && sed "s/\$/\r/" invitation; } | lwj join - --idle-timeout 0.1 2>log &&
    test_grep "it was idle" log
'

test_expect_success 'the port comes from the setting, and a stranger on it costs nothing' '
    resumable ports --cores 1 && lwj invite invitation && port=$(ports_of "$(broker_pid)") &&
    python3 -c "import socket, ssl, sys
socket.create_connection((\"127.0.0.1\", $port)).sendall(b\"GET / HTTP/1.0\r\n\r\n\")
for said in b\"\xff\" * 99, b\"\0\0\0\4\x93\0\0\x80\":
    peer = ssl._create_unverified_context().wrap_socket(socket.create_connection((\"127.0.0.1\", $port)))
    peer.sendall(said)
    assert b\"lwj\" in peer.recv(999)" &&
    worker after --cores 1 &&
    printf "[instance]\ninterface = \"lo\"\n[workers]\nports = $port\n" >taken.toml &&
    FLUX_URI= test_refused "none of the ports $port is free" lwj start --config taken.toml lwj invite other &&
    echo "workers.ports = 70000" >bad.toml && test_refused "ports such as" lwj start --config bad.toml true
'

test_expect_success 'a job spans workers, and its tasks get input and give output' '
    resumable span --cores 1 && lwj invite invitation && worker a --cores 2 && worker b --cores 2 &&
    echo word | wreckrun -l -N 3 -n 5 -c 1 sh -c "echo \$(cat) \$WORLD_SIZE \$(lwj getattr rank)" | sort >said &&
    lines "0: word 5 0" "1: word 5 1" "2: word 5 1" "3: word 5 2" "4: word 5 2" | test_cmp - said &&
    wreckrun -c 2 seq 300000 >said && seq 300000 | cmp - said &&
    lwj submit --array 1-300 -O "out.{{index}}" --wait echo "{{index}}" && test_prints 300 cat out.300
'

test_expect_success 'two workers of one name are told apart' '
    resumable names --cores 1 && lwj invite invitation && worker twin --cores 1 &&
    { lwj join invitation --name twin --cores 1 2>second.log & } && echo $! >second.pid &&
    await_worker twin-2 idle && kill "$(cat second.pid)" && await_exit second 0 && await_worker twin-2 ""
'

test_expect_success 'a worker that is stopped loses its jobs, and those with --requeue move on' '
    resumable moves --cores 1 && lwj invite invitation && worker a --gpus 2 --cores 2 &&
    plain=$(lwj submit -g 1 gated plain) && moving=$(lwj submit -g 1 --requeue gated moving) &&
    await_gate plain && await_gate moving && kill "$(cat a.pid)" && await_exit a 0 &&
    all_are_gone plain.arrived moving.arrived && await_state "$plain" failed &&
    test_prints lost field "$plain" outcome && field "$plain" reason >reason && test_grep "worker a has left: it got SIGTERM" reason &&
    open_gate moving && worker b --gpus 1 --cores 1 && lwj wait "$moving" && test_prints 2 field "$moving" attempt
'

test_expect_success 'a worker leaves when its time is up, or when lwj join is killed' '
    resumable ends --cores 1 && lwj invite invitation &&
    lwj join invitation -T 2 --name brief 2>brief.log &&
    { ! grep -q "joined as" brief.log || await_worker brief ""; } && # On a slow machine, its time may be up before.
    worker a --gpus 1 --cores 1 && id=$(lwj submit -g 1 gated orphan) && await_gate orphan &&
    kill -KILL "$(cat a.pid)" && await_worker a "" && all_are_gone orphan.arrived && test_prints lost field "$id" outcome
'

test_expect_success 'no job starts that would outlast its worker' '
    resumable time --cores 1 && lwj invite invitation && worker short --gpus 1 --cores 1 -T 1h &&
    long=$(lwj submit -g 1 -T 1h lwj getattr rank) && wreckrun -g 1 -T 30m true &&
    field "$long" reason >reason && test_grep "worker that has 1h00m left, its walltime" reason &&
    worker lasting --gpus 1 --cores 1 -T 2h && lwj wait "$long" && test_prints 2 lwj logs "$long"
'

test_expect_success 'with --own-environment, tasks get the folder and the variables of the worker' '
    resumable pod --cores 1 && lwj invite invitation && worker pod --gpus 1 --cores 1 --own-environment &&
    mkdir elsewhere && (cd elsewhere && SECRET=1 wreckrun -g 1 sh -c "echo \$PWD \$WORKER \$SECRET") >said &&
    test_prints "$PWD pod" cat said &&
    test_prints 7 lwj run -g 1 --env SEED=7 printenv SEED &&
    id=$(lwj submit --wait -g 1 --grid seed=3 --env "SEED={{seed}}" printenv SEED) &&
    test_prints 3 lwj logs "$id" &&
    test_prints "$PWD/elsewhere" lwj run -g 1 --cwd elsewhere pwd &&
    test_expect_code 1 lwj run -g 1 --cwd /only/there true 2>err && test_grep "worker pod" err &&
    cat >script.py <<-\END && SECRET=1 python3 script.py >said && lines "7 pod $PWD" "1 pod $PWD/elsewhere" | test_cmp - said
	import os, lwj
	for options in {"environ": os.environ | {"SEED": "7"}}, {"environ": {"SECRET": "1"}, "cwd": "elsewhere"}:
	    job = lwj.submit(["sh", "-c", "echo $SEED $SECRET $WORKER $(pwd)"], gpus_per_task=1, **options)
	    print(job.output(), end="")
	END
'

test_expect_success 'lwj stop ends the workers too' '
    resumable stopped --cores 1 && lwj invite invitation && worker a --gpus 1 --cores 1 &&
    id=$(lwj submit -g 1 --requeue gated stopped) && await_gate stopped &&
    lwj stop --force && await_exit a 0 && all_are_gone stopped.arrived &&
    resumable stopped --cores 1 && test_prints "" worker_field a state && test_prints submitted field "$id" state
'

test_done
