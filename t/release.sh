# shellcheck shell=sh
#
# The last release, from the history. Load it after harness.sh and engines/common.sh.

RELEASE=b6f1a50
if ! git -C "$TEST_SOURCE" archive -o "$PWD/release.tar" $RELEASE 2>/dev/null; then
    test "$(git -C "$TEST_SOURCE" rev-parse --is-shallow-repository 2>/dev/null)" = false ||
        test_skip_all "the release, commit $RELEASE, needs a clone with its history; git fetch --unshallow gets that"
    skip_engine "this history lacks the release, commit $RELEASE"
fi
python3 -c 'import os; os.posix_spawnp("true", ["true"], {}, setsid=True)' 2>/dev/null ||
    test_skip_all 'the release does not run on this Python, whose posix_spawn lacks setsid'

DEPENDENCIES=$(python3 -c 'import msgpack, os; print(os.path.dirname(msgpack.__path__[0]))')
mkdir release && tar -xf release.tar -C release || exit 1

# install_release VENV: a virtual environment with the release's packages, and this one's dependencies.
# Its brokers take every job for a short one, so that they prefetch under any load. The shell is unchanged.
install_release() {
    python3 -m venv --without-pip "$1" && site=$(echo "$PWD/$1"/lib/*/site-packages) &&
        cp -Rp release/lwj release/*/lwj_* release/bindings/lua/lwj_lua "$site" &&
        echo "$DEPENDENCIES" >"$site/dependencies.pth" &&
        echo 'def _chain_length(ran_for): return _LONGEST_CHAIN' >>"$site/lwj_broker/job/running/ahead.py"
}

# released COMMAND...: a command of the release, from an installation that is never upgraded.
released() { "$TEST_SCRATCH/client/bin/python" -P -m lwj_cmd "$@"; }
