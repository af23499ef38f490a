#!/bin/sh
test_description='the jobs of every rank outlive the broker of rank 0'
. "$(dirname "$0")/harness.sh"
. "$TEST_DIR/crashes.sh"

# However slow the machine, no shell tires of waiting, and no task is killed for ignoring SIGTERM.
printf '[instance]\nfanout = 2\nsilence = 3600\n[jobs]\nkill-grace = 1000\n' >tree.toml

# meet.py: two PMI barriers, each behind a gate. Prints what all tasks put.
cat >meet.py <<'END'
import os, subprocess
pmi, me = open(int(os.environ["PMI_FD"]), "r+b", 0), os.environ["PMI_RANK"]
def say(line):
    pmi.write(f"cmd={line}\n".encode())
def ask(line):
    say(line)
    return pmi.readline().decode().split()
ask("init pmi_version=1 pmi_subversion=1")
space = ask("get_my_kvsname")[-1]
for word in ("first", "second"):
    subprocess.run(["gated", word + me], check=True)
    ask(f"put {space} key={word}{me} value={word}{me}")
    say("barrier_in")
    open(f"in-{word}{me}", "w").close()
    pmi.readline()
    print(*(ask(f"get {space} key={word}{task}")[-1].removeprefix("value=") for task in "01"), flush=True)
ask("finalize")
END

# crash: kill the broker of rank 0, and wait until its successor has heard every shell.
crash() { kill_now "$(broker_pid)" && wreckrun -I true </dev/null; }

test_expect_success 'jobs on one rank and on all keep their tasks, output, codes and GPUs' '
    resumable tree --size 4 --cores 2 --gpus 1 --config tree.toml &&
    { wreckrun -N 4 sh -c "echo before; gated wide; echo after; exit \$FLUX_TASK_RANK" >out & } &&
    await_gate wide 4 &&
    ids=$(lwj submit --array 1-4 -g 1 -O "own{{index}}" sh -c "printf a; gated own; printf b; exit {{index}}") &&
    await_gate own 4 && next=$(lwj submit -g 1 true) &&
    crash && crash &&
    none_is_gone wide.arrived own.arrived &&
    open_gate wide && test_expect_code 3 wait $! &&
    test_prints "4 after 4 before" eval "sort out | uniq -c | xargs" &&
    test_prints \"submitted\" info_field "$next" state &&
    open_gate own && test_expect_code 4 lwj wait "$ids" "$next" &&
    test_prints abababab eval "cat own[1-4] | tr -d \"\\n\"" &&
    test_line_count 4 wide.arrived && test_line_count 4 own.arrived
'

test_expect_success 'tasks that end, write or call lwj while there is no broker lose nothing' '
    resumable gap --size 2 --cores 2 --config tree.toml &&
    ends=$(lwj submit -N 2 gated gap sh -c "echo \$FLUX_TASK_RANK; exit 5") &&
    calls=$(lwj submit -N 2 gated restarted lwj getattr rank) &&
    await_gate gap 2 && await_gate restarted 2 &&
    old=$(broker_of 1) && broker=$(broker_pid) && keeper=$(shell_pid) &&
    kill -STOP "$keeper" && kill_now "$broker" && wait_until threads_are_gone "$old" &&
    open_gate gap && open_gate restarted && wait_until all_are_gone gap.arrived &&
    kill -CONT "$keeper" &&
    test_expect_code 5 lwj wait "$ends" && lwj wait "$calls" &&
    test_prints "0 1" eval "lwj logs $ends | sort | xargs" &&
    test_prints "0 1" eval "lwj logs $calls | sort | xargs"
'

test_expect_success 'a start request and a cancellation that reached only some ranks are made again' '
    resumable half --size 2 --cores 2 --config tree.toml &&
    doomed=$(lwj submit -N 2 gated doomed) && await_gate doomed 2 &&
    deaf=$(broker_of 1) && kill -STOP "$deaf" &&
    # More than the socket holds, so that what follows is still with the broker when it dies.
    big=$(head -c 100000 /dev/zero | tr "\0" x) &&
    id=$(A=$big B=$big C=$big D=$big E=$big F=$big lwj submit -N 2 -o torch=off gated half) &&
    lwj cancel "$doomed" && await_gate half &&
    kill_now "$(broker_pid)" && kill -CONT "$deaf" &&
    test_expect_code 143 lwj wait "$doomed" &&
    open_gate half && lwj wait "$id" && test_line_count 2 half.arrived
'

test_expect_success 'a barrier goes on, whether a rank waited in it or missed its release' '
    resumable fences --size 2 --cores 1 --config tree.toml &&
    id=$(lwj submit -N 2 python3 meet.py) && await_gate first0 &&
    open_gate first1 && wait_until test -e in-first1 && crash &&
    deaf=$(broker_of 1) && wreckrun -I -N 2 true && kill -STOP "$deaf" &&
    big=$(head -c 100000 /dev/zero | tr "\0" x) &&
    A=$big B=$big C=$big D=$big E=$big F=$big wreckrun -d -I -N 2 true &&
    open_gate first0 && open_gate second0 && wait_until test -e in-second0 &&
    kill_now "$(broker_pid)" && kill -CONT "$deaf" &&
    open_gate second1 && lwj wait "$id" &&
    test_prints "2 first0 first1 2 second0 second1" eval "lwj logs $id | sort | uniq -c | xargs"
'

test_expect_success 'a task that fails in the gap still ends its job on the other ranks' '
    resumable aborted --size 2 --cores 1 --config tree.toml &&
    id=$(lwj submit -N 2 -o exit-on-error sh -c "gated task\$FLUX_TASK_RANK; exit 6") &&
    await_gate task0 && await_gate task1 && broker=$(broker_pid) && kill -STOP "$broker" &&
    open_gate task1 && wait_until all_are_gone task1.arrived && kill_now "$broker" &&
    test_expect_code 6 lwj wait "$id"
'

test_expect_success 'a rank whose shell died too fails its jobs, once their tasks are dead' '
    resumable both --size 2 --cores 3 --config tree.toml &&
    broad=$(lwj submit -N 2 gated broad) && await_gate broad 2 &&
    near=$(lwj submit -c 2 gated near) && await_gate near &&
    far=$(lwj submit -c 2 --retries 1 gated far) && await_gate far &&
    cat broad.arrived far.arrived >earlier &&
    kill_now "$(broker_pid)" "$(broker_of 1)" "$(shell_of 1)" &&
    test_expect_code 143 lwj wait "$broad" &&
    test_prints \"failed\" info_field "$broad" state &&
    test_prints "\"rank 1 ended with the broker of rank 0\"" info_field "$broad" reason &&
    await_gate far 2 && all_are_gone earlier && none_is_gone near.arrived &&
    open_gate far && open_gate near && lwj wait "$near" "$far" &&
    test_prints 1 info_field "$near" attempt && test_prints 2 info_field "$far" attempt
'

test_expect_success 'a job that was failing for the death of a shell still says so' '
    resumable failing --size 2 --cores 1 --config tree.toml &&
    id=$(lwj submit -N 2 sh -c "trap \"gated failing; exit\" TERM; gated sound & wait") && await_gate sound 2 &&
    kill_now "$(shell_of 1)" && await_gate failing && crash && open_gate failing && await_state "$id" failed &&
    info_field "$id" reason >reason && test_grep "job shell of rank 1 on .* died" reason
'

test_expect_success 'with the shell of rank 0 dead too, lwj start adopts the ranks that it has, and kills the rest' '
    resumable shrunk --size 3 --cores 1 --config tree.toml &&
    lwj submit --array 1-3 sh -c "exec gated rank\$(lwj getattr rank)" &&
    await_gate rank0 && await_gate rank1 && await_gate rank2 &&
    kill_now "$(broker_pid)" "$(shell_pid)" &&
    resumable shrunk --size 2 --cores 1 --config tree.toml && wreckrun -I true &&
    all_are_gone rank0.arrived rank2.arrived && none_is_gone rank1.arrived &&
    open_gate rank1 && test_expect_code 1 lwj wait --all &&
    lwj jobs --all --json >listed && json_fields listed state >states && test_prints 2 grep -c failed states
'

test_expect_success 'an adopted job fails with its rank, whose tasks die at once' '
    resumable lost --size 2 --cores 1 --config tree.toml &&
    id=$(lwj submit -N 2 gated lost) && await_gate lost 2 && crash &&
    kill_now "$(broker_of 1)" && await_state "$id" failed && wait_until all_are_gone lost.arrived &&
    crash && wreckrun -N 2 true
'

test_expect_success 'a broker that hangs does not keep its successor out' '
    resumable hung --size 2 --config tree.toml &&
    hung=$(broker_of 1) && kill -STOP "$hung" && crash &&
    process_is_gone "$hung" && wreckrun -N 2 true
'

test_expect_success 'the shell of rank 0 does not take along the shells that dead brokers left to it' '
    resumable left --size 2 --cores 1 --config tree.toml &&
    # Only a shell that was started after a restart descends from that of rank 0.
    crash && first=$(shell_of 1) && kill_now "$first" && wait_until wreckrun -N 2 true &&
    lwj submit gated occupant && await_gate occupant && id=$(lwj submit gated left) && await_gate left &&
    crash && keeper=$(shell_pid) && kill "$keeper" && wait_until process_is_gone "$keeper" &&
    open_gate left && lwj wait "$id"
'

test_expect_success 'lwj stop gives the tasks of other ranks their grace, keeps their last words, and leaves nothing' '
    resumable stopped --size 2 --cores 1 --config tree.toml && rundir=$(lwj getattr rundir) &&
    lwj submit gated filler && await_gate filler &&
    lwj submit sh -c "trap \"gated graceful echo saved; exit 9\" TERM; gated working & wait" &&
    await_gate working && crash && other=$(shell_of 1) &&
    { lwj stop --force & } && await_gate graceful && await_state 1 failed &&
    open_gate graceful && wait $! && wait_until process_is_gone "$other" && test ! -e "${rundir%/*}" &&
    resumable stopped && test_expect_code 9 lwj wait 2 && test_prints saved lwj logs 2
'

test_done
