#!/bin/sh
test_description='an Executor with workers on another host, and through restarts'
. "$(dirname "$0")/harness.sh"
. "$TEST_DIR/crashes.sh"
. "$TEST_DIR/workers.sh"
. "$TEST_DIR/engines/ssh-hosts.sh"

worker_settings

mkdir only-here
cat >only-here/program.py <<'END'
import os, socket, subprocess, sys, lwj

def load(name):
    global model
    model = name

def shout(data):
    return socket.gethostname(), model, data.upper()

def gated(name):
    print("at the gate")
    subprocess.run(["gated", name], check=True)
    return os.getpid()

def values(pool):
    data = os.urandom(9 << 20)
    host, model, shouted = pool.submit(shout, data).result()
    print(host, model, shouted == data.upper())
    print(pool.submit(os._exit, 3).exception())

def wait(pool):
    first = pool.submit(gated, sys.argv[3]).result()
    print(first == pool.submit(os.getpid).result())

if __name__ == "__main__":
    with lwj.Executor(eval(sys.argv[2]), initializer=load, initargs=["net"], gpus_per_task=1, cwd="/") as pool:
        globals()[sys.argv[1]](pool)
END
PROGRAM="python3 $PWD/only-here/program.py"

test_expect_success 'setup: a host that has no network, and lacks the folder of the script' '
    { unshare --net sh -c "ip link set lo up && gated unplugged" & } &&
    await_gate unplugged && test_at_exit "open_gate unplugged; wait $!" &&
    host_up lab --netns "/proc/$(cat unplugged.arrived)/ns/net" --private "$PWD/only-here" &&
    resumable queue --cores 1 && lwj workers add --ssh lab --gpus 1 --cores 1
'

test_expect_success 'large values and deaths travel through the brokers, in both modes' '
    resumable queue --cores 1 && await_worker lab idle &&
    for max_workers in None 1; do
        $PROGRAM values $max_workers >out && test_grep "^lab net True$" out && test_grep "exit code 3" out ||
            return 1
    done &&
    lwj workers list --json >list && test_prints "[null, 0]" json_fields list port invitations
'

test_expect_success 'a call and its worker outlast a lost link, and a killed broker' '
    resumable queue --cores 1 && await_worker lab idle &&
    { $PROGRAM wait 1 across >out & } && await_gate across &&
    kill -KILL $(pgrep -P "$(broker_pid)" -x ssh) && await_worker lab busy && kill_now "$(broker_pid)" &&
    open_gate across && wait $! && test_prints "$(lines True "at the gate")" sort out
'

test_expect_success 'a new broker too cancels the jobs of a caller that is killed' '
    resumable queue --cores 1 && await_worker lab idle &&
    { $PROGRAM wait 1 killed >out & } && await_gate killed && lwj restart &&
    kill_now $! && ! lwj wait last && ! wait $! && test_prints cancelled field "$(lwj last)" outcome
'

test_done
