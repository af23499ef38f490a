# shellcheck shell=sh
#
# Hosts behind a private sshd, for a test file. From here on, `ssh` reaches only them.

# shellcheck source=t/engines/common.sh
. "$TEST_DIR/engines/common.sh"

if ! { test_have_prereq ROOT,NAMESPACES && PATH=$PATH:/usr/sbin have_programs sshd ssh ssh-keygen pgrep; }; then
    skip_engine 'needs root, namespaces and OpenSSH'
fi
SSH_DIR=$TMPDIR/ssh
PATH=$SSH_DIR/bin:$PATH
test_at_exit "'$TEST_DIR/engines/sshd-up' --down '$SSH_DIR'"

# host_up NAME [OPTIONS]: with the options of sshd-up. A failure ends the file, for ssh might reach other hosts.
host_up() {
    local name="$1"
    shift
    "$TEST_DIR/engines/sshd-up" "$@" "$SSH_DIR" "$name" || { echo "Bail out! $name did not start" && exit 1; }
}

host_down() { "$TEST_DIR/engines/sshd-up" --down "$SSH_DIR" "$1"; }

# logins NAME: how often ssh has logged in there.
logins() { grep -c '^Accepted' "$SSH_DIR/hosts/$1/log"; }
