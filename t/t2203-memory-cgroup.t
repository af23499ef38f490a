#!/bin/sh
test_description="the kernel's memory limit, under a real user systemd and cgroup version 2"
. "$(dirname "$0")/harness.sh"

# in_scope ARGUMENT...: systemd-run, which finds the user's systemd though the harness hides where it is.
in_scope() { XDG_RUNTIME_DIR=/run/user/$(id -u) systemd-run --quiet --user --scope "$@"; }
delegated() { in_scope -p Delegate=yes env -u XDG_RUNTIME_DIR "$@"; }

# shellcheck disable=SC2016
delegated sh -c 'grep -qw memory "/sys/fs/cgroup$(cut -d: -f3 /proc/self/cgroup)/cgroup.controllers"' 2>/dev/null ||
    test_skip_all 'no user systemd delegates the memory controller here'

cat >own-group <<-\END
	#!/bin/sh
	echo "/sys/fs/cgroup$(cut -d: -f3 /proc/self/cgroup)"
END
chmod +x own-group

test_expect_success 'under the command that lwj doctor advises, the kernel has the limit' '
    in_scope lwj start lwj doctor >before &&
    test_grep "by sampling" before &&
    test_grep "systemd-run --user --scope -p Delegate=yes lwj start" before &&
    delegated lwj start sh -c "lwj doctor && wreckrun --mem 64M sh -c \"cat \\\$(./own-group)/memory.max\"" >after &&
    test_grep "the kernel enforces --mem" after &&
    test_grep "^67108864$" after
'

test_expect_success 'a job that passes it is killed by the kernel, and the next one runs' '
    cat >spike.sh <<-\END &&
	wreckrun --mem 32M dd if=/dev/zero of=/dev/null bs=200M count=1 2>said
	echo $? >status
	grep "^oom_kill " "$(./own-group)/../memory.events" >kills
	wreckrun --mem 32M true
	END
    delegated lwj start sh spike.sh &&
    test_prints 137 cat status &&
    test_grep "out of memory: its limit is 32M" said &&
    test_grep "^oom_kill [1-9]" kills
'

test_expect_success 'ranks share the delegated group, and an instance in a limited job stays in its group' '
    delegated lwj start --size 2 wreckrun -N 2 --mem 64M ./own-group >groups &&
    test_prints 2 grep -Ec "\.scope/lwj-[0-9a-f]+$" groups &&
    delegated lwj start wreckrun --mem 400M lwj start wreckrun --mem 64M ./own-group >nested &&
    test_grep "\.scope/lwj-[0-9a-f]+$" nested
'

test_expect_success 'a scope that was not delegated is left as it is' '
    in_scope lwj start wreckrun --mem 64M ./own-group >group &&
    test_grep "\.scope$" group
'

test_done
