#!/bin/sh
test_description='workers keep their jobs when the link or a broker is lost'
. "$(dirname "$0")/harness.sh"
. "$TEST_DIR/crashes.sh"
. "$TEST_DIR/workers.sh"

test_lazy_prereq NETNS 'unshare --net --mount sh -c "ip link add one type veth && mount -t sysfs sysfs /sys"'
test_lazy_prereq MPICH 'mpicc.mpich -o "$TEST_SCRATCH/mpich" "$TEST_DIR/mpi/allreduce.c"'
worker_settings

# A task in shell that passes a PMI barrier before and after the gate.
cat >fences.sh <<'END'
ask() { echo "$1" >&"$PMI_FD" && read -r answer <&"$PMI_FD" && echo "$answer"; }
ask "cmd=init pmi_version=1 pmi_subversion=1" >/dev/null && ask cmd=barrier_in >/dev/null &&
    gated "$1$PMI_RANK" && ask "cmd=put kvsname=lwj.$FLUX_JOB_ID key=k$PMI_RANK value=v$PMI_RANK" >/dev/null &&
    touch "$1$PMI_RANK.fencing" && ask cmd=barrier_in >/dev/null &&
    ask "cmd=get kvsname=lwj.$FLUX_JOB_ID key=k$((1 - PMI_RANK))" | grep -o "v$((1 - PMI_RANK))" &&
    ask cmd=finalize >/dev/null
END

test_expect_success 'rank 0 is killed: the jobs run on, and their output and results arrive whole' '
    resumable killed --cores 1 && lwj invite invitation && worker a --gpus 2 --cores 3 &&
    id=$(lwj submit -g 1 sh -c "$(counting count)") && wait_until test -s count.shell &&
    sweep=$(lwj submit -g 1 --array 1-400 sh -c "echo {{index}} >>ran") && wait_until test -s ran &&
    kill_now "$(broker_pid)" && wait_until grep -q rejoined a.log && lwj restart &&
    check_count "$id" count && lwj wait "$sweep" && sort -n ran >sorted && seq 400 | test_cmp - sorted &&
    test_prints 1 field "$id" attempt && test_prints 1 worker_field a rank
'

test_expect_success 'the login node is shut down: a job finishes, and is not held up by its output' '
    resumable reboot --cores 1 && lwj invite invitation && worker a --gpus 2 --cores 2 &&
    id=$(lwj submit -g 1 -O copy sh -c "gated noisy && seq 2000000 && touch written") && await_gate noisy &&
    asker=$(lwj submit -g 1 sh -c "gated asking && kvs get lwj.$id.ngpus") && await_gate asking &&
    broker=$(broker_pid) && kill "$broker" && wait_until process_is_gone "$broker" &&
    wait_until grep -q "keeping the jobs" a.log && open_gate noisy && open_gate asking && wait_until test -e written &&
    resumable reboot --cores 1 && lwj wait "$id" "$asker" && test_prints 1 lwj logs "$asker" &&
    seq 2000000 >expected && lwj logs "$id" | cmp expected - && cmp expected copy
'

test_expect_success 'a restart waits for no absent worker, and a job that spans two waits for both' '
    resumable partial --cores 1 && lwj invite invitation && worker a --gpus 2 --cores 2 && worker b --gpus 1 --cores 1 &&
    both=$(lwj submit -N 2 -g 1 sh fences.sh both) && await_gate both0 && await_gate both1 &&
    open_gate both0 && wait_until test -e both0.fencing &&
    stopped=$(broker_of_worker b) && kill -STOP "$stopped" && test_when_finished "kill -CONT $stopped 2>/dev/null; :" &&
    kill_now "$(broker_pid)" && wreckrun true && test_prints 1 wreckrun -g 1 printenv CUDA_VISIBLE_DEVICES &&
    test_prints unreachable worker_field b state && test_prints "worker b is out of reach" field "$both" reason &&
    test_refused "worker b is out of reach" lwj kill -s USR1 "$both" &&
    open_gate both1 && kill -CONT "$stopped" && lwj wait "$both" && lwj logs "$both" | sort >said &&
    lines v0 v1 | test_cmp - said
'

test_expect_success 'the broker of a worker is killed: another takes over its shell, and its input' '
    resumable own --cores 1 && lwj invite invitation && worker a --gpus 1 --cores 1 && mkfifo feed &&
    { wreckrun -g 1 sh -c "head -n 1 >first; cat" <feed >echoed & } && client=$! && exec 9>feed &&
    echo one >&9 && wait_until test -s first &&
    stopped=$(broker_of_worker a) && kill -STOP "$stopped" && echo two >&9 && exec 9>&- &&
    wreckrun true && kill -KILL "$stopped" && wait "$client" && test_prints two cat echoed
'

test_expect_success 'the shell of a worker is killed: its job is lost, and its tasks are gone' '
    resumable shell --cores 1 && lwj invite invitation && worker a --gpus 1 --cores 1 &&
    id=$(lwj submit -g 1 gated victim) && await_gate victim && kill_now "$(parent_of "$(cat victim.arrived)")" &&
    await_state "$id" failed && test_prints "the job shell of worker a died" field "$id" reason &&
    all_are_gone victim.arrived && wreckrun -g 1 true
'

test_expect_success 'the shell dies while the worker is cut off: its tasks are killed all the same' '
    resumable orphans --cores 1 && lwj invite invitation && worker a --gpus 1 --cores 1 &&
    id=$(lwj submit -g 1 gated orphan) && await_gate orphan &&
    broker=$(broker_pid) && kill "$broker" && wait_until process_is_gone "$broker" &&
    wait_until grep -q "keeping the jobs" a.log && kill_now "$(parent_of "$(cat orphan.arrived)")" &&
    wait_until all_are_gone orphan.arrived &&
    resumable orphans --cores 1 && await_state "$id" failed && test_line_count 1 orphan.arrived
'

test_expect_success 'a whole worker is killed: the next lwj join there takes its place, and clears up' '
    resumable whole --cores 1 && lwj invite invitation && worker a --gpus 1 --cores 1 &&
    id=$(lwj submit -g 1 --retries 1 gated again) && await_gate again && cp again.arrived first &&
    kill_now "$(cat a.pid)" "$(broker_of_worker a)" "$(parent_of "$(cat first)")" && await_worker a unreachable &&
    none_is_gone first && worker a --gpus 1 --cores 1 && await_gate again 2 && all_are_gone first &&
    open_gate again && lwj wait "$id" && test_prints 1 worker_field a rank
'

test_expect_success 'a worker that will not come back can be removed, which ends its jobs' '
    resumable removed --cores 1 && lwj invite invitation && worker a --gpus 1 --cores 1 &&
    id=$(lwj submit -g 1 gated stranded) && await_gate stranded && await_state "$id" running &&
    kill -STOP "$(cat a.pid)" && test_when_finished "kill -CONT $(cat a.pid) 2>/dev/null; :" &&
    kill_now "$(broker_of_worker a)" && await_worker a unreachable && test_prints running field "$id" state &&
    lwj workers remove --force a && await_state "$id" failed && test_prints lost field "$id" outcome &&
    kill -CONT "$(cat a.pid)" && await_exit a 1 && test_grep "has removed this worker" a.log &&
    all_are_gone stranded.arrived
'

# Each host is a network namespace, held open by a process. Cables join the nodes to the login node's bridge.
on() { echo "nsenter --net --mount --wd=$PWD --target $(cat "$1.arrived")"; }

test_expect_success 'an idle worker that was removed or uninvited while it was away is told so' '
    resumable away --cores 1 && lwj invite invitation &&
    for order in "workers remove gone" "invite --revoke"; do
        worker gone --cores 1 && broker=$(broker_of_worker gone) && kill -STOP "$broker" &&
        test_when_finished "kill -CONT $broker 2>/dev/null; :" && lwj restart && wreckrun true &&
        lwj $order && kill -CONT "$broker" && await_exit gone 1 && test_grep "removed|revoked" gone.log || return 1
    done
'

test_expect_success 'the job of a worker that was leaving at a restart moves on' '
    worker_settings 600 5 && test_when_finished worker_settings &&
    resumable leaving --cores 1 --gpus 0 && lwj invite invitation && worker first --gpus 1 &&
    id=$(lwj submit -g 1 --requeue sh -c "test \$LWJ_ATTEMPT = 2 || { trap \"gated saving\" TERM; gated saver; }") &&
    await_gate saver && lwj workers remove --force first && await_gate saving &&
    lwj restart && open_gate saving &&
    await_exit first 0 && worker second --gpus 1 && lwj wait "$id"
'

test_expect_success 'lwj stop names the workers whose jobs it cannot end' '
    resumable stopping --cores 1 --gpus 0 && lwj invite invitation && worker far --gpus 1 &&
    lwj submit -g 1 gated unreached && await_gate unreached &&
    broker=$(broker_of_worker far) && kill -STOP "$broker" && test_when_finished "kill -CONT $broker; open_gate unreached" &&
    lwj restart && lwj stop --force 2>note && test_grep "worker far is out of reach" note
'

test_expect_success NETNS 'setup: a login node and two others' '
    for host in login node1 node2; do
        { unshare --net --mount gated $host & } && await_gate $host && test_at_exit "open_gate $host; wait $!" &&
        $(on $host) sh -ec "ip link set lo up; mount -t sysfs sysfs /sys" || return 1
    done &&
    $(on login) sh -ec "ip link add cable type bridge; ip address add 10.9.8.10/24 dev cable; ip link set cable up" &&
    for n in 1 2; do
        $(on login) sh -ec "ip link add to$n type veth peer name cable netns $(cat node$n.arrived)
            ip link set to$n master cable up" &&
        $(on node$n) sh -ec "ip address add 10.9.8.1$n/24 dev cable; ip link set cable up" || return 1
    done
'

# on_login NAME: start or resume an instance there.
on_login() {
    FLUX_URI=$(FLUX_URI='' $(on login) lwj start --detach --cores 1 --state-dir "$1") &&
        test_when_finished "FLUX_URI=$FLUX_URI lwj stop --force" && lwj invite invitation
}

test_expect_success NETNS 'the tasks of a job know where its first node is, be that a worker or the login node' '
    INTERFACE=cable worker_settings && on_login apart &&
    ON=$(on node1) worker a --gpus 1 --cores 1 && ON=$(on node2) worker b --gpus 1 --cores 1 &&
    test_prints "$(lines 10.9.8.11 10.9.8.11)" wreckrun -N 2 -g 1 printenv MASTER_ADDR &&
    test_prints "$(lines 10.9.8.10 10.9.8.10 10.9.8.10)" wreckrun -N 3 printenv MASTER_ADDR &&
    if test_have_prereq MPICH; then
        UCX_TLS=self,tcp UCX_NET_DEVICES=cable wreckrun -N 3 ./mpich >said && test_grep "rank 2 of 3: sum 3" said
    fi
'

test_expect_success NETNS 'a partition outlasts the timeout: only the job that may run again is killed, before its retry' '
    INTERFACE=cable worker_settings 8 5 && printf "[jobs]\nkill-grace = 1\n" >>"$LWJ_CONFIG" && on_login parted &&
    ON=$(on node1) worker a --gpus 3 --cores 3 &&
    kept=$(lwj submit -g 1 sh -c "gated kept; echo done") && cancelled=$(lwj submit -g 1 gated cancelled) &&
    retried=$(lwj submit -g 1 --requeue flock -n lock gated retried) &&
    await_gate kept && await_gate cancelled && await_gate retried && await_state "$retried" running &&
    ON=$(on node2) worker b --gpus 1 --cores 1 && $(on login) ip link set to1 down &&
    lwj cancel "$cancelled" && await_gate retried 2 && none_is_gone kept.arrived cancelled.arrived &&
    test_prints running field "$kept" state && test_prints cancelled field "$cancelled" outcome &&
    open_gate kept && open_gate retried && lwj wait "$retried" && $(on login) ip link set to1 up &&
    lwj wait "$kept" && test_prints done lwj logs "$kept" && test_prints 1 field "$kept" attempt &&
    wreckrun -g 3 true && all_are_gone cancelled.arrived
'

test_done
