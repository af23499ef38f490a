#!/bin/sh
test_description='MPICH, Open MPI 4 and Open MPI 5 pass the same tests, on ranks and on workers'
. "$(dirname "$0")/harness.sh"
. "$TEST_DIR/mpi/programs.sh"
. "$TEST_DIR/workers.sh"
test_under_lwj --size 3 --cores 2

test_lazy_prereq NETNS 'unshare --net --mount sh -c "ip link add one type veth && mount -t sysfs sysfs /sys"'

# test_each_mpi WHERE [PREREQUISITE]: the instance has three nodes of two cores.
test_each_mpi() {
    for mpi in MPICH OPENMPI4 OPENMPI5; do
        program=$(program_of $mpi) needs=$mpi${2:+,$2}

        test_expect_success "$needs" "$mpi $1: its tasks find each other, and know who shares their node" '
            sums 4 wreckrun -N 3 -n 4 $program neighbours && grep ^task printed | sort | cut -d " " -f 6 >counts &&
            test_prints "2 2 1 1" xargs <counts
        '

        test_expect_success "$needs" "$mpi $1: MPI_Abort ends the job with its code" '
            test_expect_code 42 wreckrun -N 2 -n 3 $program abort 42 &&
            test_prints "task 2 aborted the job with code 42" reason
        '

        test_expect_success "$needs" "$mpi $1: so does a task that dies in a fence" '
            test_expect_code 142 wreckrun -N 2 $program die-in-fence &&
            test_prints "task 1 ended between PMI init and finalize" reason
        '

        test_expect_success "$needs" "$mpi $1: a node whose task never starts it leaves no other waiting" '
            case $mpi in OPENMPI4) option=mpi=openmpi ;; OPENMPI5) option=mpi=pmix ;; *) option=mpi=no ;; esac &&
            test_expect_code 143 wreckrun -N 2 -o $option sh -c "test \$PMI_RANK = 1 || exec $program" &&
            test_prints "the tasks of one rank ended while others wait for them in PMI" reason
        '
    done
}

test_each_mpi 'on ranks'

for mpi in MPICH OPENMPI4 OPENMPI5; do
    program=$(program_of $mpi)

    test_expect_success $mpi "$mpi runs as one task, and as several on one node" '
        sums 1 wreckrun $program && sums 2 wreckrun -N 1 -n 2 $program
    '
done

# Each host is a network namespace, held open by a process. Cables join the workers to the login node's bridge.
on() { echo "nsenter --net --mount --wd=$PWD --target $(cat "$1.arrived")"; }

test_expect_success NETNS 'setup: a login node and two workers' '
    for host in login node1 node2; do
        { unshare --net --mount gated $host & } && await_gate $host && test_at_exit "open_gate $host; wait $!" &&
        $(on $host) sh -ec "ip link set lo up; mount -t sysfs sysfs /sys" || return 1
    done &&
    $(on login) sh -ec "ip link add cable type bridge; ip address add 10.9.7.10/24 dev cable; ip link set cable up" &&
    for n in 1 2; do
        $(on login) sh -ec "ip link add to$n type veth peer name cable netns $(cat node$n.arrived)
            ip link set to$n master cable up" &&
        $(on node$n) sh -ec "ip address add 10.9.7.1$n/24 dev cable; ip link set cable up" || return 1
    done &&
    INTERFACE=cable worker_settings && mpi_interface cable &&
    FLUX_URI=$(FLUX_URI="" $(on login) lwj start --detach --cores 2) && lwj invite invitation &&
    for n in 1 2; do
        { $(on node$n) lwj join invitation --name node$n --cores 2 & } && test_at_exit "wait $!" || return 1
    done &&
    test_at_exit "FLUX_URI=$FLUX_URI lwj stop --force" && await_worker node1 idle && await_worker node2 idle
'

test_each_mpi 'between namespaces' NETNS

# Above, MPICH's own traffic takes shared memory: over TCP, 4.0 can hang in MPI_Finalize under any launcher.
test_expect_success MPICH5,NETNS 'MPICH 5 talks over the cables' '
    sums 4 wreckrun -N 3 -n 4 env MPIR_CVAR_CH4_NETMOD=ofi ./mpich5
'

test_expect_success WHEEL,NETNS 'mpi4py runs between namespaces' '
    sums 4 wreckrun -N 3 -n 4 "$TEST_OPENMPI_WHEEL/bin/python" "$TEST_DIR/mpi/allreduce.py"
'

test_done
