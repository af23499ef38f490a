#!/bin/sh
test_description='ranks that die or go silent'
. "$(dirname "$0")/harness.sh"
printf '[instance]\nfanout = 2\n' >tree.toml
test_under_lwj --size 4 --cores 2 --config tree.toml

test_expect_success 'a dead rank fails its jobs by name, with those below it, and their tasks die' '
    broker=$(lwj exec -n -r 1 lwj getattr broker.pid) &&
    other=$(lwj submit gated other) && await_gate other &&
    wide=$(lwj submit -N 4 gated wide) && await_gate wide 4 &&
    stranded=$(lwj submit -N 3 -c 2 --array 1-2 true) && fitting=$(lwj submit -N 2 -c 2 true) &&
    { lwj exec -n -r 3 gated stray 2>said & } && await_gate stray &&
    kill -9 "$broker" &&
    await_state "$wide" failed &&
    lwj info "$wide" --json >info && test_grep "rank 1 on .* was lost, and with it rank 3" info &&
    for pid in $(cat wide.arrived stray.arrived); do wait_until process_is_gone "$pid" || return 1; done &&
    test_expect_code 1 wait $! && test_grep "rank 3: .*was lost" said
'

test_expect_success 'waiting jobs that can no longer fit fail too' '
    test_expect_code 1 lwj wait "$stranded" 2>said &&
    test_prints 2 grep -c "since rank [13] was lost, the job needs 3 nodes" said
'

test_expect_success 'other jobs carry on, in what is left' '
    open_gate other && lwj wait "$other" "$fitting" &&
    wreckrun -N 2 lwj getattr rank >said && test_prints "0 2" eval "sort said | xargs" &&
    test_refused "3 nodes" wreckrun -N 3 true &&
    test_refused "rank 1 .*was lost" lwj exec -n -r 1 true &&
    lwj dmesg >log && test_grep "rank 1 .*was lost" log
'

test_expect_success 'a rank that is told to end is lost as well' '
    id=$(lwj submit -N 2 gated termed) && await_gate termed 2 &&
    kill "$(lwj exec -n -r 2 lwj getattr broker.pid)" &&
    await_state "$id" failed &&
    lwj info "$id" --json >info && test_grep "rank 2 .*was lost: it got SIGTERM" info
'

test_expect_success 'with --retries, the job of a lost rank runs again elsewhere' '
    { lwj start --size 2 --cores 1 sh -c "
        lwj submit gated occupant && lwj submit --retries 1 sh -c \"lwj getattr rank >>ranks; gated retried\" &&
        gated killer && kill -9 \$(lwj exec -n -r 1 lwj getattr broker.pid) && lwj wait 2" & } &&
    await_gate retried && open_gate killer && wait_until process_is_gone "$(cat retried.arrived)" &&
    open_gate occupant && open_gate retried && wait $! &&
    test_prints "1 0" xargs <ranks
'

# Until the gate `clocks` opens, no silence is counted, so a slow machine loses no rank before its time.
patched_install clocks && cat >clocks/patch.py <<'END'
import os, sys
def is_open():
    return os.path.exists(os.environ["TEST_SCRATCH"] + "/clocks.open")
if "lwj_shell" in sys.orig_argv:
    from lwj_shell.recovery.silence import Silence
    tick = Silence._tick
    Silence._tick = lambda self, seconds: tick(self, seconds) if is_open() else self.watch(seconds)
elif "lwj_broker" in sys.orig_argv:
    import trio
    from lwj_broker.overlay.links import Links
    async def watch_later(*arguments, watch=Links.watch):
        while not is_open():
            await trio.sleep(0.05)
        await watch(*arguments)
    Links.watch = watch_later
END

test_expect_success 'a silent rank is lost, and its shell kills its tasks' '
    printf "[instance]\nsilence = 1\n" >impatient.toml &&
    FLUX_URI=$(clocks/bin/lwj start --detach --size 2 --config impatient.toml) &&
    test_when_finished "lwj stop --force" &&
    broker=$(lwj exec -n -r 1 lwj getattr broker.pid) &&
    id=$(lwj submit -N 2 gated frozen) && await_gate frozen 2 &&
    kill -STOP "$broker" && open_gate clocks &&
    await_state "$id" failed &&
    for pid in $(cat frozen.arrived); do wait_until process_is_gone "$pid" || return 1; done &&
    lwj info "$id" --json >info && test_grep "rank 1 .*was lost: .*silent" info &&
    kill -CONT "$broker" && wait_until process_is_gone "$broker"
'

test_expect_success 'the ranks below one that is cut off kill their tasks at once, and end' '
    printf "[instance]\nfanout = 2\n[jobs]\nkill-grace = 1000\n" >patient.toml &&
    FLUX_URI=$(lwj start --detach --size 4 --config patient.toml) &&
    leaf=$(lwj exec -n -r 3 lwj getattr broker.pid) &&
    lwj submit -N 4 sh -c "trap \"\" TERM; exec gated deaf" && await_gate deaf 4 &&
    kill -9 "$(lwj getattr broker.pid)" &&
    for pid in $(cat deaf.arrived) $leaf; do wait_until process_is_gone "$pid" || return 1; done
'

test_done
