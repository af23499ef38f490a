#!/bin/sh
test_description='how tasks start: environment, folder, commands and the -o options'
. "$(dirname "$0")/harness.sh"
unset OMP_NUM_THREADS
test_under_lwj --size 2 --cores 4 --gpus 2

# by_task CMD...: run a job and print its output in task order.
by_task() { wreckrun -l "$@" >unsorted && sort -n unsorted; }
last_field() { field "$(lwj last)" "$1"; }

test_expect_success 'tasks learn their job and their place in it' '
    by_task -N 2 -n 3 sh -c "echo \$FLUX_JOB_ID \$FLUX_JOB_KVSPATH \$FLUX_JOB_SIZE \$FLUX_JOB_NNODES \
        \$FLUX_NODE_ID \$FLUX_TASK_RANK \$FLUX_TASK_LOCAL_ID \$FLUX_LOCAL_RANKS \$PMI_RANK/\$PMI_SIZE \
        \$(lwj getattr rank)" >actual &&
    id=$(lwj last) &&
    printf "%s\n" "0: $id lwj.$id 3 2 0 0 0 0,1 0/3 0" "1: $id lwj.$id 3 2 0 1 1 0,1 1/3 0" \
        "2: $id lwj.$id 3 2 1 2 0 2 2/3 1" >expected &&
    test_cmp expected actual
'

test_expect_success 'a job runs in the folder, umask and environment of its submitter' '
    mkdir "a b" && cd "a b" && odd=$(printf "x=\377\ny") &&
    (umask 027 && ODD=$odd wreckrun sh -c "pwd -P; umask; printenv ODD") >../actual &&
    printf "%s\n" "$(pwd -P)" 0027 "$odd" >../expected &&
    test_cmp ../expected ../actual
'

test_expect_success 'the locale that Python picks for itself reaches no command' '
    (
        unset LANG LC_ALL LC_CTYPE &&
        test_expect_code 1 wreckrun printenv LC_CTYPE &&
        test_expect_code 1 lwj compat printenv LC_CTYPE &&
        lwj start sh -c "env && lwj exec -n env" >seen && test_grep ! ^LC_CTYPE seen &&
        test_prints POSIX env LC_CTYPE=POSIX wreckrun printenv LC_CTYPE &&
        test_prints C.UTF-8 env LC_CTYPE=C.UTF-8 wreckrun printenv LC_CTYPE
    )
'

test_expect_success 'a job has the nice value and soft limits of its submitter, and the next one has not' '
    show="nice; grep -E \"^Max (stack|cpu|file size)\" /proc/self/limits" &&
    restrain() { nice -n 3 prlimit --stack=3000000: --cpu=9000: --fsize=99000000: "$@"; } &&
    test_prints "$(restrain sh -c "$show")" restrain wreckrun sh -c "$show" &&
    test_prints "$(sh -c "$show")" wreckrun sh -c "$show"
'

test_expect_success 'such a job starts like any other' '
    look="grep -E \"^Sig(Blk|Ign)\" /proc/self/status | cut -c 1-7,18-; ls /proc/self/fd; cat" &&
    echo "$look" >look && chmod +x look &&
    test_prints "$(wreckrun ./look <look)" nice wreckrun ./look <look &&
    nice wreckrun --pty sh -c "tty && : </dev/tty" >terminal </dev/null && test_grep ^/dev/pts terminal &&
    printf "\177ELF\0\0" >look &&
    test_expect_code 126 nice wreckrun ./look 2>err && test_grep "Exec format error" err
'

test_expect_success 'a task has no signal blocked or ignored, and no stray descriptor' '
    wreckrun grep -E "^Sig(Blk|Ign)" /proc/self/status >signals &&
    test_line_count 2 signals && test_grep ! "[1-9a-f].{0,6}\$" signals &&
    test_prints "0 1 2 3 4" eval "wreckrun -o pmi-server ls /proc/self/fd | xargs" &&
    test_prints "0 1 2 3" eval "wreckrun ls /proc/self/fd | xargs" &&
    test_expect_code 1 wreckrun -n 2 -o no-pmi-server printenv PMI_FD
'

test_expect_success 'the variables of an outer launcher do not reach tasks' '
    SLURM_JOB_ID=7 SLURM_JOBID=7 PMI_KVSNAME=x PMI_RANK=9 NOT_SLURM_X=1 wreckrun env >seen &&
    test_grep ! "^(SLURM_|PMI_KVSNAME)" seen && test_grep "^PMI_RANK=0" seen && test_grep ^NOT_SLURM_X seen &&
    test_prints 7 env SLURM_JOBID=7 wreckrun -o no-filter-jobid printenv SLURM_JOBID
'

test_expect_success 'OMP_NUM_THREADS is the cores of a task, unless the submitter set it' '
    test_prints 1 wreckrun printenv OMP_NUM_THREADS &&
    test_prints 3 wreckrun -c 2.5 printenv OMP_NUM_THREADS &&
    test_prints 7 env OMP_NUM_THREADS=7 wreckrun -c 2 printenv OMP_NUM_THREADS
'

test_expect_success 'a job that is submitted by a task does not inherit what was made for that task' '
    wreckrun -n 2 sh -c "test \$RANK = 1 || wreckrun -c 2 env" >seen </dev/null &&
    test_grep ^OMP_NUM_THREADS=2 seen && test_grep ! "^(RANK|WORLD_SIZE|MASTER_PORT)=" seen
'

test_expect_success 'commands are found on the PATH of the job, past files that cannot run' '
    mkdir -p first/tool second third && : >second/tool &&
    echo "echo no hash-bang \"\$1\"" >third/tool && chmod +x third/tool &&
    test_prints "no hash-bang a b" env PATH="first:second:third:$PATH" wreckrun tool "a b" &&
    test_expect_code 126 env PATH="second:$PATH" wreckrun tool 2>err &&
    test_grep "tool.*Permission denied; chmod" err
'

test_expect_success 'a missing command or interpreter gives 127, and a foreign program 126' '
    test_expect_code 127 wreckrun no-such-command 2>err &&
    test_grep "no-such-command.: command not found" err && test_equal failed "$(last_field state)" &&
    test_expect_code 127 wreckrun A=1 true 2>err && test_grep "put env before it" err &&
    echo "#!/no/such/python" >script && printf "\177ELF\0\0" >binary && chmod +x script binary &&
    test_expect_code 127 wreckrun ./script 2>err && test_grep "interpreter is missing" err &&
    printf "#!/bin/sh\r\n" >script && test_expect_code 127 wreckrun ./script 2>err && test_grep "Windows line" err &&
    test_expect_code 126 wreckrun ./binary 2>err && test_grep "Exec format error" err
'

test_expect_success 'a job whose folder has gone fails, and says so' '
    mkdir gone && id=$(cd gone && lwj submit --hold true) && rmdir gone && lwj release "$id" &&
    test_expect_code 1 lwj wait "$id" &&
    last_field reason >reason && test_grep "cannot enter the job.s folder .*gone" reason
'

test_expect_success 'each task may have its own environment and folder' '
    mkdir own && id=$(A=job lwj submit --hold -n 2 -l -O by-task sh -c "echo \$A \${PWD##*/}") &&
    kvs put -j "lwj.$id.1.environ={\"A\": \"task\"}" "lwj.$id.1.cwd=$PWD/own" &&
    lwj release "$id" && lwj wait "$id" &&
    test_prints "0: job scratch
1: task own" sort by-task
'

test_expect_success 'what is written for a job in the KVS cannot outgrow its start request' '
    huge() { printf "{\"A\": \"" && head -c "$1" /dev/zero | tr "\0" x && printf "\"}"; } &&
    id=$(lwj submit --hold -n 2 touch outgrown) &&
    huge 17000000 | test_refused "limit of 16M" kvs put -r "lwj.$id.environ=-" &&
    huge 34000000 | kvs put -r "lwj.$id.0.environ=-" && kvs link "lwj.$id.0" "lwj.$id.1" &&
    lwj release "$id" && test_expect_code 1 lwj wait "$id" 2>err &&
    test_grep "own settings pass the limit of 64M" err && test ! -e outgrown
'

test_expect_success 'a command that is missing on one rank fails the job, names the rank and frees all' '
    mkdir here there && printf "#!/bin/sh\nexec sleep 1000\n" >here/run && chmod +x here/run &&
    id=$(cd here && lwj submit --hold -N 2 -g 2 ./run) &&
    kvs put -j "lwj.$id.1.cwd=$PWD/there" && lwj release "$id" &&
    test_expect_code 127 lwj wait "$id" &&
    test_prints "rank 1: '\''./run'\'': No such file or directory" last_field reason &&
    wreckrun -N 2 -g 2 true
'

test_expect_success 'the jobs of an array each get their index' '
    lwj submit --array 4-5 --wait sh -c "echo \$LWJ_ARRAY_INDEX >index-{{index}}" &&
    test_prints 4 cat index-4 && test_prints 5 cat index-5
'

test_expect_success 'cpu-affinity binds to the cores of the job, or of the task' '
    cpus="python3 -c \"import os; print(*sorted(os.sched_getaffinity(0)))\"" && all=$(sh -c "$cpus") &&
    test_prints 1 eval "wreckrun -o cpu-affinity $cpus | wc -w" &&
    test_prints "$all" wreckrun sh -c "$cpus" &&
    wreckrun -N 1 -n 2 -o cpu-affinity=per-task sh -c "$cpus >cpus.\$FLUX_TASK_RANK" &&
    wreckrun -N 1 -n 2 -o cpu-affinity sh -c "$cpus >both.\$FLUX_TASK_RANK" &&
    test_cmp both.0 both.1 && test_equal "1 1" "$(wc -w <cpus.0) $(wc -w <cpus.1)" &&
    test_equal "$(cat both.0)" "$(sort -nu cpus.0 cpus.1 | xargs)"
'

test_expect_success 'stop-children-in-exec starts tasks stopped, until SIGCONT' '
    id=$(lwj submit -N 2 -o stop-children-in-exec gated resumed) && await_state "$id" sync &&
    test ! -e resumed.arrived && lwj kill -s CONT "$id" && await_state "$id" running &&
    open_gate resumed && lwj wait "$id"
'

test_expect_success 'the options that tuned output in the KVS are accepted' '
    test_prints hi wreckrun -o kz,nokz,commit-on-task-exit,stdio-delay-commit,mpi=mpich echo hi
'

test_expect_success 'each task can pick the GPU LOCAL_RANK from those that it sees' '
    test_prints "0: 0 0,1
1: 1 0,1" by_task -N 1 -n 2 -g 1 sh -c "echo \$LOCAL_RANK \$CUDA_VISIBLE_DEVICES"
'

test_expect_success 'all ranks agree on the variables of PyTorch, which torch=off leaves out' '
    by_task -N 2 -n 3 sh -c "echo \$RANK/\$WORLD_SIZE \$LOCAL_RANK/\$LOCAL_WORLD_SIZE \${MASTER_ADDR:?}:\${MASTER_PORT:?}" \
        >seen &&
    test_prints "0/3 0/2 1/3 1/2 2/3 0/1" eval "cut -d \" \" -f 2,3 seen | xargs" &&
    cut -d " " -f 4 seen | sort -u >masters && test_line_count 1 masters &&
    wreckrun -n 2 -o torch=off env >seen && wreckrun env >>seen &&
    test_grep ! "^(RANK|WORLD_SIZE|LOCAL_RANK|MASTER_PORT)=" seen
'

test_expect_success 'tasks get the group and role of torchrun, but are promised no agent' '
    NODE_RANK=7 by_task -N 2 -n 3 sh -c "echo \$NODE_RANK \$GROUP_RANK/\$GROUP_WORLD_SIZE \$ROLE_RANK/\$ROLE_WORLD_SIZE" >seen &&
    test_prints "0: 0 0/2 0/3 1: 0 0/2 1/3 2: 1 1/2 2/3" xargs <seen &&
    wreckrun -n 2 env >seen && test_grep ! "^(TORCHELASTIC|PET)_" seen
'

test_expect_success 'one task gets them if -n asked for it and it has at most one GPU' '
    for gpus in 0 0.5 1; do
        test_prints "0/1 0/1 0/1 127.0.0.1" wreckrun -n 1 -g $gpus sh -c "test \${MASTER_PORT:?} = \$PET_MASTER_PORT &&
            echo \$RANK/\$WORLD_SIZE \$LOCAL_RANK/\$LOCAL_WORLD_SIZE \$GROUP_RANK/\$GROUP_WORLD_SIZE \$MASTER_ADDR" || return 1
    done &&
    wreckrun -g 1 env >seen && wreckrun -n 1 -o torch=off env >>seen && wreckrun -g 2 -o torch=off env >>seen &&
    wreckrun -n 1 wreckrun env >>seen </dev/null &&
    test_grep ! "^((LOCAL_|GROUP_|ROLE_|NODE_)?(RANK|WORLD_SIZE)|(PET_)?MASTER_(ADDR|PORT))=" seen
'

test_expect_success 'a lone task with several GPUs gets no rank, and a port of its own unless it brings one' '
    first=$(lwj submit -g 2 sh -c "env >lone.1; gated lone") &&
    second=$(lwj submit -n 1 -g 2 sh -c "env >lone.2; gated lone") &&
    await_gate lone 2 && open_gate lone && lwj wait "$first" "$second" &&
    cat lone.1 lone.2 >seen && test_grep ! "^(LOCAL_|GROUP_|ROLE_|NODE_)?(RANK|WORLD_SIZE)=" seen &&
    test_prints "2 2" eval "sed -En \"s/^(PET_)?MASTER_PORT=//p\" seen | uniq -c | awk \"{ print \\\$1 }\" | xargs" &&
    test_prints "1234 1235" env MASTER_PORT=1234 PET_MASTER_PORT=1235 wreckrun -g 2 sh -c "echo \$MASTER_PORT \$PET_MASTER_PORT"
'

test_expect_success 'eight jobs at once get eight free ports outside the ephemeral range' '
    ids=$(lwj submit --array 1-8 -n 2 -c 0.25 sh -c "echo \$MASTER_PORT >port.{{index}}.\$RANK; gated ports") &&
    await_gate ports 16 && sort -u port.*.? >numbers && test_line_count 8 numbers &&
    python3 -c "
import socket
low, high = map(int, open(\"/proc/sys/net/ipv4/ip_local_port_range\").read().split())
for port in map(int, open(\"numbers\")):
    assert not low <= port <= high or (low < 1200 and high > 65400), port
    socket.socket().bind((\"127.0.0.1\", port))
" && open_gate ports && lwj wait "$ids"
'

test_done
