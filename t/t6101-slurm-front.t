#!/bin/sh
test_description='lwj slurm, in what cannot be compared with the private Slurm of t6100'
. "$(dirname "$0")/harness.sh"
. "$TEST_DIR/mpi/programs.sh"
test_under_lwj --size 2 --cores 4 --mem 4G --gpus 2 --state-dir "$TEST_SCRATCH/state"
PATH=$(lwj slurm printenv PATH) || exit 1

test_expect_success 'a batch job is an ordinary job, and only it gets the variables' '
    printf "#!/bin/sh\n#SBATCH -J first -A lab -p gpu --mail-type=END -G 1\nsrun true; srun false; exit 3\n" >job.sh &&
    test_refused "#SBATCH lines.*lwj slurm sbatch" lwj submit ./job.sh &&
    test_prints "Submitted batch job 1" sbatch job.sh &&
    test_expect_code 3 lwj wait --all &&
    lwj info 1 --json >info && test_grep "\"slurm.mail-type\": \"END\"" info && test_grep "\"ngpus\": 1" info &&
    lwj run env >plain && test_grep ! ^SLURM plain
'

test_expect_success 'sacct shows jobs with their steps, as a table or for programs' '
    sacct -j 1 >out &&
    cat >expected <<-\END &&
	JobID           JobName  Partition    Account  AllocCPUS      State ExitCode
	------------ ---------- ---------- ---------- ---------- ---------- --------
	1                 first        gpu        lab          1     FAILED      3:0
	1.batch           batch                   lab          1     FAILED      3:0
	1.0                true                   lab          1  COMPLETED      0:0
	1.1               false                   lab          1     FAILED      1:0
	END
    sed "s/ \$//" out | test_cmp expected - &&
    test_prints "1|1:0|billing=1,cpu=1,gres/gpu=1,node=1|" sacct -nXp --name first -o jobidraw,derived,alloctres &&
    test_prints "fir+ FAILED   " sacct -nX -j 1 -o JobName%4,state%-8 &&
    test_prints "1.1|1:0" sacct -nP -j 1.1 -o JobID,ExitCode &&
    test_prints 4 sacct -nXP -s CD -S now-1hour -E now -o JobID &&
    test_prints "" sacct -nXP -S tomorrow -o JobID &&
    test_prints "" sacct -nXP -u nobody -o JobID
'

test_expect_success 'the queries of Nextflow and submitit follow an array' '
    id=$(sbatch --parsable --signal B:USR2@30 -t 00:10:00 --mem 100M -c 1 --no-requeue -o /dev/null \
        --array 0-5%1 --wrap "gated array") &&
    await_gate array &&
    test_prints "$(lines "${id}_[1-5%1] PD" "${id}_0 R")" squeue --noheader -o "%i %t" -t all -n wrap -u "$(id -un)" &&
    test_prints JobArrayTaskLimit squeue -h -t PD -o %r &&
    test_prints "$(lines "JobID|State" "1|FAILED" "${id}_0|RUNNING" "${id}_[1-5%1]|PENDING")" \
        sacct -X -o JobID,State --parsable2 -j 1 -j "$id" &&
    scontrol update JobId="$id" ArrayTaskThrottle=2 && await_gate array 2 &&
    scancel "${id}_[2-5]" && open_gate array && test_must_fail lwj wait --all &&
    test_prints "$(lines COMPLETED COMPLETED CANCELLED)" sacct -nXP -o State -j "${id}_[0-2]"
'

test_expect_success 'the first job of an array requeues itself alone' '
    cat >again.sh <<-\END &&
	#!/bin/sh
	#SBATCH -a 0-1 -o /dev/null
	test "$SLURM_ARRAY_TASK_ID$SLURM_RESTART_COUNT" = 0 || exec gated others
	gated first scontrol requeue "$SLURM_JOB_ID"
	exit 1
	END
    id=$(sbatch --parsable again.sh) && await_gate others && open_gate first && await_gate others 2 &&
    open_gate others && lwj wait --all && test_prints "$(lines 1 0)" sacct -nXP -o Restarts -j "$id"
'

test_expect_success 'aftercorr runs each job whose counterpart has succeeded' '
    first=$(sbatch --parsable -o /dev/null -a 0-1 --wrap "exit \$SLURM_ARRAY_TASK_ID") &&
    id=$(sbatch --parsable -o corr.%a -a 0-1 -d "aftercorr:$first" --wrap "echo ran") &&
    ! lwj wait --all &&
    test_prints "$(lines COMPLETED CANCELLED)" sacct -nXP -o State -j "$id" &&
    test_prints "job ${first}_1 did not succeed" field $((id + 1)) reason &&
    test_prints corr.0 grep -l ran corr.*
'

test_expect_success 'an array is found when its first job has been purged, and no listing has the values of --export' '
    id=$(sbatch --parsable -o /dev/null -a 0-1 --export ALL,TOKEN=hidden \
        --wrap "test \$SLURM_ARRAY_TASK_ID = 0 || srun --export ALL,STEP=hidden gated \$TOKEN") &&
    lwj wait "$id" && await_gate hidden && lwj jobs --all --json >listing && test_grep ! "=hidden" listing &&
    lwj purge "$id" && test_prints "${id}_1" squeue -h -o %i -j "$id" && scancel "$id" && ! lwj wait $((id + 1))
'

test_expect_success 'the waiting jobs of a large array are shown, held and cancelled by index' '
    id=$(sbatch --parsable -J large -a 0-24999 --begin=now+1day --wrap true) &&
    scancel "${id}_23000" && scontrol hold "${id}_7" && scontrol update job "${id}_8" Nice=1 &&
    test_prints "$(lines "0-6,8-22999,23001-24999" 7)" squeue -h -n large -o %K -S K &&
    test_prints "${id}_[5-6,20000-20002]" squeue -h -j "${id}_[5-6,20000-20002],${id}_5" -o %i &&
    test_prints "$(lines "$((id + 22999))|PENDING" "$((id + 23000))|CANCELLED")" \
        sacct -nP --array -o JobIDRaw,State -j "${id}_[22999-23000]" &&
    test_when_finished "scancel -n large" && squeue -h -r -n large -o %K | sort -u >out && test_line_count 24999 out
'

test_expect_success 'an index is found in an array with gaps, in a rerun of part of it, and in one of lwj submit' '
    id=$(sbatch --parsable -o /dev/null -a 2-8:3 --wrap "exit \$((SLURM_ARRAY_TASK_ID > 2))") && ! lwj wait --all &&
    again=$(lwj rerun "$((id + 1))-$((id + 2))") && plain=$(lwj submit --array 4,9 true) && ! lwj wait --all &&
    test_prints "$(lines $((id + 1)) $((id + 4)) $((id + 6)))" \
        sacct -nXP -o JobIDRaw -j "${id}_[3-5,99],${again%-*}_8,${plain%-*}_9"
'

test_expect_success 'a begin time and conditions last through a restart of the broker' '
    first=$(sbatch --parsable -H -o /dev/null --wrap "gated parent-of-three false") &&
    late=$(sbatch --parsable -a 1-2 --begin=2099-01-01T08:00 --wrap true) &&
    started=$(sbatch --parsable -o /dev/null -a 1-3 -d "after:$first" --wrap true) &&
    either=$(sbatch --parsable -o /dev/null -d "afterany:$late?afternotok:$first" --wrap true) &&
    neither=$(sbatch --parsable -d "afterok:$first?afterok:${late}_1" --wrap true) &&
    lwj restart && scancel "${started}_3" &&
    test_prints "BeginTime 2099-01-01T08:00:00" squeue -h -j "$late" -o "%r %S" &&
    test_prints "$(lines Dependency Dependency)" squeue -h -j "$started,$either" -o %r &&
    scontrol release "$first" && lwj wait "$started-$((started + 1))" &&
    open_gate parent-of-three && lwj wait "$either" && test_prints PD squeue -h -j "$neither" -o %t &&
    scancel "$late" && test_must_fail lwj wait "$neither" 2>err &&
    lwj info "$neither" >out && test_grep "in vain for job $first to succeed, or job $late to succeed" out
'

test_expect_success 'a job with --requeue makes way for another, and its script is warned' '
    cat >yields.sh <<-\END &&
	#!/bin/sh
	#SBATCH -N 2 --exclusive --requeue --signal=B:USR1@60 -t 10 -o yields.out --open-mode=append
	test -z "$SLURM_RESTART_COUNT" || exec echo resumed
	trap "echo saved; exit 1" USR1
	srun gated yields &
	wait
	END
    id=$(sbatch --parsable yields.sh) && await_gate yields 2 &&
    sbatch -W --priority=1 -o /dev/null --wrap true && lwj wait "$id" &&
    test_prints "$(lines saved resumed)" grep -E "^(saved|resumed)" yields.out &&
    test_prints "COMPLETED|1" sacct -nXP -o State,Restarts -j "$id"
'

test_expect_success 'a job at its time limit or its memory limit says so in its file' '
    id=$(sbatch --parsable -t 5 -a 4 --wrap "gated slow") && await_gate slow &&
    lwj update --walltime 1 "$id" && test_expect_code 143 lwj wait "$id" &&
    test_grep "reached its walltime" "slurm-${id}_4.out" &&
    test_prints "$(lines "TIMEOUT|0:0" "CANCELLED|0:15")" sacct -nP -o State,ExitCode -j "$id" &&
    test_expect_code 1 sbatch -W -J greedy --mem=30M -e logs/greedy.err \
        --wrap "exec python3 -c \"import time; held = b\\\"x\\\" * (200 << 20); time.sleep(100)\"" &&
    test_grep memory logs/greedy.err &&
    test_prints OUT_OF_MEMORY sacct -nXP -o State --name greedy
'

test_expect_success 'a step waits for the cores of another, also through a restart of the broker' '
    id=$(sbatch --parsable -n 2 -o turns.out --wrap "srun gated holder & gated later srun -n 1 echo second; wait") &&
    test_when_finished "open_gate holder" &&
    await_gate holder 2 && open_gate later &&
    wait_until grep "waiting for other steps" turns.out &&
    lwj restart && test_grep ! second turns.out &&
    open_gate holder && lwj wait "$id" && test_grep second turns.out
'

test_expect_success 'a step that waits does not outlive its job' '
    id=$(sbatch --parsable --wrap "gated parent") && await_gate parent &&
    { srun --jobid "$id" gated inside 2>/dev/null & } && await_gate inside &&
    { srun --jobid "$id" touch never 2>waiter.err & } && waiter=$! &&
    wait_until grep "waiting for other steps" waiter.err &&
    open_gate parent && test_must_fail wait $waiter && wait && test ! -e never
'

test_expect_success 'a job is spread over as few nodes as hold it' '
    show="echo \$SLURM_TASKS_PER_NODE \$SLURM_JOB_CPUS_PER_NODE \$CUDA_VISIBLE_DEVICES" &&
    test_prints "3(x2) 3(x2)" srun -n 6 -o 0 sh -c "$show" &&
    test_prints "3,2 3,2" srun -n 5 --ntasks-per-node 3 -o 0 sh -c "$show" &&
    test_prints "1(x2) 1(x2) 0,1" srun --gpus 4 -o 0 sh -c "$show" &&
    test_prints "1 4" srun --exclusive sh -c "$show"
'

test_expect_success 'lwj does not take the variables for an allocation' '
    sbatch -W -n 3 -o nested.out --wrap "
        lwj start sh -c \"lwj resources --json | grep \\\"\\\\\\\"cores\\\"; srun printenv SLURM_JOB_ID\"
        lwj run sh -c \"echo \\\${SLURM_JOB_ID-none}\"
        srun -n 1 python3 -c \"from lwj import places; print(places.allocation())\"" &&
    test_prints "cores: 3, 1 none None" xargs <nested.out
'

test_expect_success 'the front stays on the PATH of a login shell, and of a job that exports nothing' '
    echo PATH=/usr/bin:/bin >"$HOME/.bash_profile" &&
    printf "#!/bin/bash -l\ncommand -v srun\n" | sbatch -W -o login.out &&
    sbatch -W --export=NONE -o none.out --wrap "command -v srun" &&
    test_prints "$(command -v srun)" tail -n 1 login.out &&
    test_prints "$(command -v srun)" cat none.out
'

test_expect_success 'text stays text in names, files and listings' '
    name=$(printf "a'\''b \$(touch oops) {{index}} \033[1m") &&
    id=$(sbatch --parsable -W -a 1 -J "$name" -o "%x.{{id}}" --wrap "echo \"\$SLURM_JOB_NAME\"") &&
    test_prints "$name" cat "$name.{{id}}" && test ! -e oops &&
    test_prints "a'\''b \$(touch oops) {{index}} \\x1b[1m" squeue -h -t all -j "$id" -o %j
'

test_expect_success 'a script as Windows saves it runs like any other' '
    printf "\357\273\277#!/bin/sh\r\n#SBATCH -o windows.out\r\necho fine\r\n" >windows.sh &&
    sbatch -W windows.sh && test_prints fine cat windows.out
'

test_expect_success 'srun --pty gives a terminal, and lwj rerun repeats a batch job but not its steps' '
    on_terminal "srun --pty sh -c \"test -t 0 && echo at a terminal\"" >out && test_grep "at a terminal" out &&
    id=$(lwj rerun 1-3) && test_expect_code 3 lwj wait "$id" && test -e "slurm-$id.out" &&
    test_prints "$(lines first batch true false)" sacct -nP -o JobName -j "$id"
'

for mpi in MPICH OPENMPI4 OPENMPI5; do
    test_expect_success $mpi "srun runs a program of $mpi on two nodes" '
        sums 4 srun -N 2 -n 4 "$(program_of $mpi)" && sums 1 srun "$(program_of $mpi)"
    '
done

test_expect_success OPENMPI5 'srun names its own option for an Open MPI behind a script' '
    test_must_fail srun -n 2 sh -c ./openmpi5 2>err && test_grep "^srun: error: .*add --mpi=pmix" err &&
    sums 2 srun -n 2 --mpi=pmix sh -c ./openmpi5
'

test_expect_success OPENMPI4 'mpirun in a script takes its number of tasks from the job' '
    sbatch -W -n 3 -o mpirun.out --wrap "mpirun.openmpi --allow-run-as-root ./openmpi4" && sums 3 cat mpirun.out &&
    sbatch -W -N 2 -o alone.out --wrap ./openmpi4 && sums 1 cat alone.out
'

test_expect_success 'what would change the result is refused by name, and nothing is submitted' '
    last=$(lwj last) &&
    for words in --deadline=12:00 --nodelist=elsewhere "--exclude=$(uname -n)" --container=x \
        --gres=scratch:10 --distribution=plane=2 --dependency=after:1+5; do
        test_refused "does not support .*${words%%=*}" sbatch "$words" --wrap true || return 1
    done &&
    test_refused "does not support --distribution" sbatch -m cyclic -N 2 -n 4 --wrap true &&
    test_refused "both . and a comma" sbatch -d "afterok:1?afterok:4,afterany:1" --wrap true &&
    printf "#!/bin/sh\n#SBATCH -n 1\n#SBATCH hetjob\n" >het.sh &&
    test_refused "line 3: .*heterogeneous" sbatch het.sh &&
    for name in salloc sstat; do
        test_prints "$(dirname "$(command -v sbatch)")/$name" command -v $name &&
            test_refused "has no $name" $name 1 || return 1
    done &&
    test_refused "multi-prog" srun --multi-prog list &&
    test_refused "scontrol suspend" scontrol suspend 1 &&
    test_refused "did you mean State" sacct -o Stat3 &&
    test_refused "Invalid job id" scancel 1x &&
    test_refused "No job identification" scancel -n "" &&
    test_refused "needs 5 cores" sbatch --test-only -c 5 --wrap true &&
    sbatch --test-only -m cyclic -n 4 --gres= --wrap true && test_prints "$last" lwj last
'

test_expect_success 'sinfo and scontrol show the nodes' '
    lwj drain 1 --reason "bad fan" && test_when_finished "lwj undrain 1" &&
    test_prints "$(lines "lwj* 1 idle gpu:2 0/4/0/4" "lwj* 1 drain gpu:2 0/0/4/4")" sinfo -h -o "%P %D %t %G %C" &&
    test_prints "bad fan" sinfo -h -R -o %E &&
    scontrol -o show node >out && test_line_count 2 out && test_grep "State=DRAINED .*Reason=bad fan" out &&
    scontrol show config >out && test_grep "^MinJobAge +\\= 300 sec" out
'

test_done
