#!/bin/sh
test_description='an Executor whose workers have joined over TLS, or whose caller is a remote client'
. "$(dirname "$0")/harness.sh"
. "$TEST_DIR/crashes.sh"
. "$TEST_DIR/workers.sh"
. "$TEST_DIR/engines/ssh-hosts.sh"

worker_settings

# With a network of its own, a job cannot reach its caller's socket, as on another host.
printf '#!/bin/sh\nexec unshare --net %s "$@"\n' "$(command -v python3)" >apart && chmod +x apart
cat >program.py <<'END'
import os, subprocess, sys, lwj

def echo(gate, data):
    subprocess.run([sys.argv[2], gate], check=True)
    return data

if __name__ == "__main__":
    with lwj.Executor(1, python=os.path.abspath("apart"), cwd="/", environ=dict(os.environ)) as pool:
        data = os.urandom(9 << 20)
        future = pool.submit(echo, sys.argv[1], data)
        print(future.result() == data, future.job.info()["R_lite"][0]["rank"])
END
GATED=$(command -v gated)

test_expect_success 'a call on a joined worker outlasts the death of both brokers' '
    resumable joined --cores 1 && lwj invite invitation && worker box --cores 1 && lwj drain 0 &&
    { python3 program.py joined "$GATED" >out & } && caller=$! && await_gate joined &&
    kill_now "$(broker_of_worker box)" && lwj restart && open_gate joined && wait $caller &&
    test_prints "True 1" cat out
'

test_expect_success 'the jobs of a remote client that is killed are cancelled' '
    host_up far --share "$TEST_SCRATCH" && test_when_finished "lwj --host far stop" &&
    { FLUX_URI=ssh://far python3 program.py remote "$GATED" & } && await_gate remote &&
    kill_now $! && ! wait $! && ! lwj --host far wait 1 &&
    lwj --host far info 1 >info && test_grep "^outcome  *cancelled" info
'

test_done
