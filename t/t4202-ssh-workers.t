#!/bin/sh
test_description='workers on hosts that a real sshd serves'
. "$(dirname "$0")/harness.sh"
. "$TEST_DIR/crashes.sh"
. "$TEST_DIR/workers.sh"

. "$TEST_DIR/engines/ssh-hosts.sh"

worker_settings

source_field() {
    lwj workers list --json | python3 -c 'import json, sys
print(*(each[sys.argv[2]] for each in json.load(sys.stdin)["sources"] if each["name"] == sys.argv[1]))' "$@"
}

# A task's process id means nothing outside its host, but `gated` still counts arrivals.
test_expect_success 'setup: two hosts, of which one has no network and lacks a folder' '
    mkdir only-here && host_up lab1 && { unshare --net sh -c "ip link set lo up && gated unplugged" & } &&
    await_gate unplugged && test_at_exit "open_gate unplugged; wait $!" &&
    host_up lab2 --netns "/proc/$(cat unplugged.arrived)/ns/net" --private "$PWD/only-here" && mkdir only-here/sub
'

test_expect_success 'hosts join with no open port, and run jobs in the same folder' '
    resumable lab --cores 1 && lwj workers add --ssh lab1 lab2 --gpus 1 --cores 1 &&
    lwj workers list --json >list && test_prints "[null, 0]" json_fields list port invitations &&
    wreckrun -N 2 -g 1 sh -c "echo \$(hostname) \$PWD" | sort >said && lines "lab1 $PWD" "lab2 $PWD" | test_cmp - said &&
    test_prints 3 eval "wreckrun -N 3 hostname | sort -u | wc -l" &&
    test_refused "needs 2 GPUs" lwj submit -g 2 true && test_refused "source .lab1. already" lwj workers add --ssh lab1 &&
    (cd only-here/sub && ! wreckrun -N 2 -g 1 true 2>../../said) && test_grep "folder .*make it on worker lab2" said
'

test_expect_success 'hosts that lack the code get its snapshot' '
    resumable lab --cores 1 && await_worker lab1 idle && await_worker lab2 idle &&
    cd only-here/sub && echo "lwj report \$(hostname)=1" >script &&
    id=$(LWJ_SNAPSHOT_DIR=../snapshots lwj submit --wait --snapshot -N 2 -g 1 sh script) &&
    test_prints "$(lines lab1 lab2)" kvs ls -1 "lwj.$id.values"
'

test_expect_success 'the hosts come back after a restart, and a job outlasts the connection' '
    resumable lab --cores 1 && await_worker lab1 idle && await_worker lab2 idle &&
    id=$(lwj submit -N 2 -g 1 sh -c "gated across; hostname") && await_gate across 2 &&
    kill -KILL $(pgrep -P "$(broker_pid)" -x ssh) && await_worker lab1 busy && lwj restart &&
    open_gate across && lwj wait "$id" && lwj logs "$id" | sort >said && lines lab1 lab2 | test_cmp - said
'

test_expect_success 'a host that is rebooted is joined again, and its job is retried' '
    resumable lab --cores 1 && await_worker lab1 idle && lwj workers remove lab2 && await_worker lab2 "" &&
    id=$(lwj submit -g 1 --requeue gated rebooted) && await_gate rebooted &&
    host_down lab1 && wait_until eval "source_field lab1 reason | grep \"ssh lab1\"" &&
    rm -r "$SSH_DIR"/hosts/lab1/run/* && host_up lab1 && await_gate rebooted 2 && open_gate rebooted && lwj wait "$id"
'

test_expect_success 'a paused host finishes its job and leaves, and one that idles comes back for work' '
    resumable lab --cores 1 && await_worker lab1 idle && id=$(lwj submit -g 1 gated paused) && await_gate paused &&
    lwj workers pause lab1 && test_prints leaving worker_field lab1 state && next=$(lwj submit -g 1 true) &&
    open_gate paused && lwj wait "$id" && await_worker lab1 "" && test_prints submitted field "$next" state &&
    lwj workers resume && lwj wait "$next" && lwj workers remove lab1 &&
    lwj workers add --ssh lab2 --gpus 1 --idle-timeout 0.2 && await_worker lab2 "" &&
    test_prints lab2 wreckrun -g 1 hostname
'

test_expect_success 'the command that starts the default instance may add a host, which is listed until it has gone' '
    unset FLUX_URI && test_when_finished "FLUX_URI= lwj stop --force" &&
    test_prints lab1 lwj workers add --ssh lab1 --gpus 2 --cores 2 && lwj dmesg >log && test_grep ! restarted log &&
    id=$(lwj submit -g 1 gated long) && await_gate long &&
    lwj workers pause lab1 && lwj workers resume lab1 && test_prints lab1 wreckrun -g 1 hostname &&
    lwj workers remove lab1 && test_prints removing source_field lab1 state &&
    test_refused "being removed" lwj workers add --ssh lab1 && test_refused "being removed" lwj workers resume lab1 &&
    test_refused "named twice" lwj workers add --ssh lab2 lab2 &&
    lwj workers remove --force lab1 && ! lwj wait "$id" && wait_until test_prints "" source_field lab1 state
'

test_expect_success 'a host that is paused or removed while ssh logs in takes no job, and leaves' '
    printf "#!/bin/sh\nTEST_SCRATCH=$TEST_SCRATCH exec gated login sh \"\$@\"\n" >slow-shell && chmod +x slow-shell &&
    host_up slow --shell "$PWD/slow-shell" && resumable late --cores 1 && open_gate login &&
    lwj workers add --ssh slow --gpus 1 && lwj workers pause slow && await_worker slow "" &&
    id=$(lwj submit -g 1 true) && count=1 &&
    for action in pause remove; do
        count=$((count + 1)) && rm "$TEST_SCRATCH/login.open" && lwj workers resume slow && await_gate login $count &&
        lwj workers $action slow && open_gate login &&
        wait_until test_prints $count eval "lwj dmesg | grep -c \"slow has left\"" &&
        test_prints submitted field "$id" state || return 1
    done
'

test_expect_success 'what is wrong with a host is named, and the host is not kept' '
    resumable faults --cores 1 &&
    test_refused "ssh cannot log in to nowhere" lwj workers add --ssh nowhere &&
    test_refused "is no host name" lwj workers add --ssh "a;b" &&
    mkdir -p old/bin && printf "#!/bin/sh\necho lwj 0.0.1\n" >old/bin/lwj && chmod +x old/bin/lwj &&
    scripts=$(dirname "$(command -v lwj)") &&
    host_up old --env "PATH=$PWD/old/bin:/usr/bin:/bin" --private "$scripts" &&
    test_refused "old has lwj 0.0.1.*install the same" lwj workers add --ssh old &&
    host_up bare --env PATH=/usr/bin:/bin --private "$scripts" &&
    test_refused "bare has no lwj.*install" lwj workers add --ssh bare &&
    test_refused "lab1: .*absent" lwj workers add --ssh lab1 --gpu-discovery absent &&
    lwj workers list --json >list && test_prints "[[], []]" json_fields list sources workers &&
    (cd only-here/sub && lwj workers add --ssh lab2 2>../../note) && test_grep "lab2 has no folder" note
'

test_expect_success CC 'such a worker keeps off the GPUs that others use there' '
    . "$TEST_DIR/fake_nvml.sh" && fake_gpus "80 0 H100" "80 0 H100" &&
    host_up gpus --env LWJ_HIDE_GPU_DRIVER= --env "FAKE_NVML=$FAKE_NVML" --env "LD_LIBRARY_PATH=$LD_LIBRARY_PATH" &&
    resumable shared --cores 1 --gpus 0 && lwj workers add --ssh gpus --cores 2 &&
    { ssh gpus "cd $PWD && PATH=$PATH TEST_SCRATCH=$TEST_SCRATCH lwj start wreckrun -g 1 gated theirs" & } && other=$! &&
    await_gate theirs && test_prints 1 wreckrun -g 1 printenv CUDA_VISIBLE_DEVICES &&
    id=$(lwj submit -g 2 true) && wait_until eval "field $id reason | grep \"GPU 0\"" &&
    open_gate theirs && wait "$other" && lwj wait "$id"
'

test_done
