#!/bin/sh
test_description='PMI-1, with real MPICH and Open MPI programs'
. "$(dirname "$0")/harness.sh"
export XDG_CACHE_HOME="$TEST_SCRATCH/cache"
# Keep the programs' traffic to shared memory and loopback.
export UCX_TLS=self,sm,tcp UCX_NET_DEVICES=lo FI_PROVIDER=tcp FI_TCP_IFACE=lo
export OMPI_MCA_pml=ob1 OMPI_MCA_btl=self,vader,tcp OMPI_MCA_btl_tcp_if_include=lo OMPI_MCA_oob_tcp_if_include=lo
export PRTE_MCA_if_include=lo
test_under_lwj --size 3 --cores 2

test_lazy_prereq MPICH 'mpicc.mpich -o "$TEST_SCRATCH/mpich" "$TEST_DIR/mpi/allreduce.c"'
test_lazy_prereq OPENMPI4 'ompi_info | grep "pmix: flux" &&
    mpicc.openmpi -o "$TEST_SCRATCH/openmpi" "$TEST_DIR/mpi/allreduce.c"'
# Debian has none of these. Each variable names the folder that holds the bin and lib of one.
test_lazy_prereq OPENMPI5 'build_with "$TEST_OPENMPI5" openmpi5'
test_lazy_prereq MPICH42 'build_with "$TEST_MPICH42" mpich42'
test_lazy_prereq MPICH5 'build_with "$TEST_MPICH5" mpich5'
build_with() {
    test -n "$1" &&
        OMPI_CC=cc MPICH_CC=cc "$1/bin/mpicc" -Wl,-rpath,"$1/lib" -o "$TEST_SCRATCH/$2" "$TEST_DIR/mpi/allreduce.c"
}
TWO_BY_MPIRUN='--allow-run-as-root --oversubscribe --bind-to none -n 2'

reason() { kvs get -j "lwj.$(lwj last).reason"; }

# sums N CMD...: CMD runs allreduce.c as one program of N tasks.
sums() {
    tasks=$1 && shift
    "$@" >printed && grep ^rank printed | sort >actual &&
        seq -f "rank %g of $tasks: sum $((tasks * (tasks - 1) / 2))" 0 $((tasks - 1)) >expected &&
        test_cmp expected actual
}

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

test_expect_success MPICH 'an MPICH program runs on one rank, and on several' '
    sums 1 wreckrun ./mpich && sums 2 wreckrun -N 1 -n 2 ./mpich && sums 4 wreckrun -N 3 -n 4 ./mpich
'

for mpi in MPICH MPICH42 MPICH5; do
    program=./$(echo $mpi | tr '[:upper:]' '[:lower:]')

    test_expect_success $mpi "MPI_Abort of $program ends the job on all ranks, with its code" '
        test_expect_code 42 wreckrun -N 2 -n 3 $program 42 &&
        test_prints "task 2 aborted the job with code 42" reason &&
        test_expect_code 42 wreckrun $program 42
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
    test_must_fail env PATH="$PWD/broken:$PATH" wreckrun -n 2 ./openmpi 2>err &&
    test_grep "cannot compile .* for Open MPI" err
'

test_expect_success OPENMPI4 'an Open MPI program runs on one rank, and on several' '
    sums 1 wreckrun ./openmpi && sums 4 wreckrun -N 2 -n 4 ./openmpi
'

test_expect_success OPENMPI4 'Open MPI aborts with its code' '
    test_expect_code 42 wreckrun -N 1 -n 2 ./openmpi 42
'

test_expect_success OPENMPI4 'behind a script, Open MPI needs -o mpi=openmpi, and never runs as singletons' '
    sums 2 wreckrun -n 2 -o mpi=openmpi sh -c ./openmpi &&
    ! wreckrun -n 2 sh -c ./openmpi >out && test_grep ! "^rank" out &&
    ! wreckrun -c 2 lwj start wreckrun -n 2 sh -c ./openmpi >out && test_grep ! "^rank" out
'

test_expect_success OPENMPI4 'the mpirun of Open MPI works inside a job, of one task or several' '
    sums 2 wreckrun -c 2 mpirun.openmpi $TWO_BY_MPIRUN ./openmpi &&
    sums 2 wreckrun -n 2 sh -c "test \$PMI_RANK = 1 || mpirun.openmpi $TWO_BY_MPIRUN ./openmpi"
'

test_expect_success OPENMPI5 'Open MPI 5 never runs as singletons, even behind a script, and says to use mpirun' '
    for command in ./openmpi5 "env ./openmpi5" "-o mpi=openmpi env ./openmpi5"; do
        ! wreckrun -n 2 $command >out 2>err && test_grep ! "^rank" out && test_grep "use \"mpirun\"" err ||
            return 1
    done
'

test_expect_success OPENMPI5 'Open MPI 5 runs under its mpirun, as one task, and on its own when PMI is off' '
    sums 2 wreckrun -c 2 "$TEST_OPENMPI5/bin/mpirun" $TWO_BY_MPIRUN ./openmpi5 &&
    sums 2 wreckrun -n 2 sh -c "test \$PMI_RANK = 1 || \"\$0\" $TWO_BY_MPIRUN ./openmpi5" "$TEST_OPENMPI5/bin/mpirun" &&
    sums 1 wreckrun ./openmpi5 &&
    wreckrun -n 2 -o no-pmi-server ./openmpi5 >out && test_prints 2 grep -c "^rank 0 of 1" out
'

test_expect_success MPICH5 'what stops Open MPI 5 does not turn MPICH 5 away from PMI-1' '
    sums 2 wreckrun -N 2 ./mpich5
'

test_expect_success 'nor does it reach an instance or a job that the tasks start' '
    wreckrun -N 2 printenv PMIX_NAMESPACE &&
    test_expect_code 1 wreckrun -N 2 lwj start printenv PMIX_NAMESPACE &&
    test_expect_code 1 wreckrun -N 2 wreckrun printenv PMIX_NAMESPACE
'

test_done
