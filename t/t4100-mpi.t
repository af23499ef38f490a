#!/bin/sh
test_description='PMI-1, and what is particular to MPICH and to Open MPI 4'
. "$(dirname "$0")/harness.sh"
. "$TEST_DIR/mpi/programs.sh"
test_under_lwj --size 3 --cores 2

TWO_BY_MPIRUN='--allow-run-as-root --oversubscribe -n 2'

# A task in shell: `ask LINE` prints the answer.
cat >pmi.sh <<'EOF'
ask() { echo "$1" >&"$PMI_FD" && read -r answer <&"$PMI_FD" && echo "$answer"; }
init() { ask "cmd=init pmi_version=1 pmi_subversion=1" >/dev/null; }
EOF

test_expect_success 'what one rank puts, another gets after the barrier' '
    wreckrun -N 3 -n 4 sh -c ". ./pmi.sh; init
        ask \"cmd=put kvsname=x key=k\$PMI_RANK value=from \$PMI_RANK\"; ask cmd=barrier_in
        ask \"cmd=get kvsname=x key=k\$((3 - PMI_RANK))\" >got.\$PMI_RANK
        ask \"cmd=get kvsname=x key=PMI_process_mapping\" >map.\$PMI_RANK; ask cmd=finalize" &&
    test_prints "cmd=get_result rc=0 value=from 3" cat got.0 &&
    test_prints "cmd=get_result rc=0 value=from 0" cat got.3 &&
    test_prints "cmd=get_result rc=0 value=(vector,(0,1,2),(1,2,1))" cat map.3
'

test_expect_success 'a malformed line fails that job alone' '
    other=$(lwj submit gated other) && await_gate other &&
    test_expect_code 1 wreckrun -o pmi-server sh -c "echo nonsense >&\$PMI_FD; exec sleep 1000" &&
    test_prints "task 0: malformed PMI line '\''nonsense'\''" reason &&
    test_expect_code 1 wreckrun -o pmi-server sh -c "echo last words >&\$PMI_FD" &&
    wreckrun true && open_gate other && lwj wait "$other"
'

test_expect_success 'a task that dies between init and finalize ends the job' '
    test_expect_code 5 wreckrun -N 2 sh -c ". ./pmi.sh; init; test \$PMI_RANK = 0 || exit 5; exec sleep 1000" &&
    test_prints "task 1 ended between PMI init and finalize" reason
'

test_expect_success 'so does one that ends before init, while others wait for it' '
    script=". ./pmi.sh; test \$PMI_RANK = 0 || exit 0; init; ask cmd=barrier_in" &&
    test_expect_code 1 wreckrun -N 1 -n 2 sh -c "$script" &&
    test_prints "task 1 ended while others wait for it in PMI" reason &&
    test_expect_code 143 wreckrun -N 2 sh -c "$script" &&
    test_prints "the tasks of one rank ended while others wait for them in PMI" reason
'

test_expect_success 'a retry that succeeds does not keep that reason' '
    wreckrun --retries 1 -N 2 sh -c "test ! -e tried.\$PMI_RANK || exit 0; touch tried.\$PMI_RANK
        . ./pmi.sh; test \$PMI_RANK = 0 || exit 0; init; ask cmd=barrier_in" &&
    lwj info --json "$(lwj last)" >info && test_prints "[2, null]" json_fields info attempt reason
'

test_expect_success 'a job of one task has a socket only if it asks' '
    test_prints "0/1 none" wreckrun sh -c "test ! -e /dev/fd/3 && echo \$PMI_RANK/\$PMI_SIZE \${PMI_FD:-none}" &&
    test_prints "cmd=universe_size rc=0 size=1" wreckrun -o pmi-server sh -c ". ./pmi.sh; ask cmd=get_universe_size"
'

test_expect_success 'trace-pmi-server shows each line' '
    wreckrun -o trace-pmi-server sh -c ". ./pmi.sh; ask cmd=get_appnum" 2>trace &&
    test_grep "^0: C: cmd=get_appnum\$" trace && test_grep "^0: S: cmd=appnum rc=0 appnum=0\$" trace
'

for mpi in MPICH MPICH42 MPICH5; do
    program=$(program_of $mpi)

    test_expect_success $mpi "MPI_Abort of $program ends the job on all ranks, with its code" '
        test_expect_code 42 wreckrun -N 2 -n 3 $program abort 42 &&
        test_prints "task 2 aborted the job with code 42" reason &&
        test_expect_code 42 wreckrun $program abort 42
    '

    test_expect_success $mpi "one task runs $program in turn, at once, and with its descriptors closed" '
        wreckrun sh -c "$program && $program && { $program & $program 3>&- && wait \$!; }" >out &&
        test_prints 4 grep -c "^rank 0 of 1" out
    '

    test $mpi = MPICH || test_expect_success $mpi "several tasks run $program twice" '
        wreckrun -N 2 sh -c "$program && $program" >out && test_prints 4 grep -c "of 2: sum 1" out
    '
done

test_expect_success OPENMPI4 'without a compiler for its PMI library, an Open MPI job fails and says so' '
    mkdir broken && printf "#!/bin/sh\nexit 1\n" >broken/cc && chmod +x broken/cc &&
    test_must_fail env PATH="$PWD/broken:$PATH" wreckrun -n 2 ./openmpi4 2>err &&
    test_grep "cannot compile .* for Open MPI" err
'

test_expect_success OPENMPI4 'behind a script, Open MPI needs -o mpi=openmpi, and never runs as singletons' '
    sums 2 wreckrun -n 2 -o mpi=openmpi sh -c ./openmpi4 &&
    ! wreckrun -n 2 sh -c ./openmpi4 >out 2>err && test_grep ! "^rank" out &&
    test_grep "MPI_Init failed; .*-o mpi=openmpi for Open MPI 4" err &&
    ! wreckrun -c 2 lwj start wreckrun -n 2 sh -c ./openmpi4 >out && test_grep ! "^rank" out
'

test_expect_success OPENMPI4 'the mpirun of Open MPI works inside a job, of one task or several' '
    sums 2 wreckrun -c 2 mpirun.openmpi $TWO_BY_MPIRUN ./openmpi4 &&
    sums 2 wreckrun -n 2 sh -c "test \$PMI_RANK = 1 || mpirun.openmpi $TWO_BY_MPIRUN ./openmpi4"
'

test_expect_success MPICH5 'neither what stops Open MPI 5 nor what serves it turns MPICH 5 away from PMI-1' '
    sums 2 wreckrun -N 2 ./mpich5 && sums 2 wreckrun -N 2 -o mpi=pmix ./mpich5
'

test_expect_success 'what stops Open MPI 5 does not reach an instance or a job that the tasks start' '
    wreckrun -N 2 printenv PMIX_NAMESPACE &&
    test_expect_code 1 wreckrun -N 2 lwj start printenv PMIX_NAMESPACE &&
    test_expect_code 1 wreckrun -N 2 wreckrun printenv PMIX_NAMESPACE
'

test_done
