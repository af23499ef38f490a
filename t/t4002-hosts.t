#!/bin/sh
test_description='one instance under a PMI launcher, and TLS between hosts'
. "$(dirname "$0")/harness.sh"

test_lazy_prereq HYDRA 'command -v mpiexec.hydra'
test_lazy_prereq NETNS 'unshare --net --uts ip link add one type veth peer name two && command -v nsenter'

test_expect_success HYDRA 'mpiexec makes one instance, whose ranks divide the GPUs of the host' '
    CUDA_VISIBLE_DEVICES=4,5,6 mpiexec.hydra -launcher fork -n 3 lwj start \
        "lwj getattr size && wreckrun -N 3 -g 1 printenv CUDA_VISIBLE_DEVICES | sort && ! printenv PMI_FD" >said &&
    test_prints "3 4 5 6" xargs <said
'

test_expect_success HYDRA 'the exit code comes through, and --size is refused' '
    test_expect_code 5 mpiexec.hydra -launcher fork -n 2 lwj start "exit 5" &&
    ! mpiexec.hydra -launcher fork -n 2 sh -c "exec lwj start --size 3 touch ran 2>said.\$PMI_RANK" &&
    cat said.* >said &&
    test_grep "drop --size" said && test ! -e ran
'

test_expect_success HYDRA 'the variables of the launcher reach lwj exec, but no task' '
    SLURM_NODEID=7 mpiexec.hydra -launcher fork -n 2 lwj start \
        "wreckrun env >task && lwj exec -n -r 1 env >broker" &&
    test_grep ! "^SLURM_" task && test_grep "^PMI_SIZE=1$" task &&
    test_grep "^SLURM_NODEID=7$" broker && test_grep "^PMI_RANK=1$" broker
'

# Each host is a network namespace with a name of its own, held open by a process; a cable joins the two.
on_host() {
    local holder
    holder=$(cat "host$1.arrived") && shift && nsenter --net --uts --target "$holder" "$@"
}

test_expect_success HYDRA,NETNS 'setup: two hosts, with a broker on each' '
    for host in 0 1; do
        { unshare --net --uts gated host$host & } && await_gate host$host || return 1
    done &&
    test_at_exit "open_gate command; open_gate host0; open_gate host1; wait" &&
    on_host 0 ip link add cable type veth peer name cable netns "$(cat host1.arrived)" &&
    for host in 0 1; do
        on_host $host python3 -c "import socket; socket.sethostname(\"host$host\")" &&
        on_host $host ip address add 10.9.9.1$host/24 dev cable &&
        on_host $host ip link set cable up && on_host $host ip link set lo up || return 1
    done &&
    { mpiexec.hydra -launcher fork -n 2 sh -c "exec nsenter --net --uts --target \$(cat host\$PMI_RANK.arrived) \
        lwj start \"lwj getattr local-uri >uri && gated command\"" & } && launcher=$! &&
    await_gate command && FLUX_URI=$(cat uri) && export FLUX_URI
'

test_expect_success HYDRA,NETNS 'a job spans both, and its tasks know where the first is' '
    wreckrun -l -N 2 sh -c "echo \$MASTER_ADDR; ip -o -4 address show cable" >said &&
    test_grep "^0: .*inet 10.9.9.10/" said && test_grep "^1: .*inet 10.9.9.11/" said &&
    test_grep "^1: 10.9.9.10$" said &&
    lwj exec -n -r 1 sh -c "head -c 3000000 /dev/zero" | wc -c >count && test_prints 3000000 cat count
'

test_expect_success HYDRA,NETNS 'the jobs of an instance on another host are listed' '
    id=$(lwj submit lwj start "lwj submit -J below true && gated nested") && await_gate nested &&
    await_state "$id" running &&
    on_host 1 lwj jobs --tree >family && test_grep "^$id/1 .*below" family &&
    open_gate nested && lwj wait "$id"
'

test_expect_success HYDRA,NETNS 'a peer without the key is turned away, and the instance carries on' '
    cat >stranger.py <<-EOF &&
	import socket, ssl, sys
	from lwj_broker.overlay.tls import Identity
	port, manner = int(sys.argv[1]), sys.argv[2]
	peer = socket.create_connection(("10.9.9.10", port))
	try:
	    if manner != "plain":
	        anonymous = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
	        identity = Identity(1)
	        context = identity.context([identity.certificate], server=False) if manner == "other-key" else anonymous
	        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
	        peer = context.wrap_socket(peer)
	    peer.sendall(b"hello, broker")
	    while peer.recv(100):
	        pass
	except OSError:
	    pass
	EOF
    port=$(lwj getattr tbon.port) &&
    for manner in plain no-key other-key; do on_host 1 python3 stranger.py "$port" $manner || return 1; done &&
    wait_until eval "lwj dmesg | grep \"turned away .*10.9.9.11\" >turned && test_line_count 3 turned" &&
    wreckrun -N 2 true &&
    open_gate command && wait $launcher
'

test_done
