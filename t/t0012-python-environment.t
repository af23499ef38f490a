#!/bin/sh
test_description="the user's Python environment cannot break lwj, and a broker that cannot start says why"
. "$(dirname "$0")/harness.sh"

mkdir project
for module in outcome attr queue trio msgpack select socket signal random json sqlite3 lupa; do
    echo "raise SystemExit('the project has its own $module')" >"project/$module.py"
done

test_expect_success 'modules on PYTHONPATH hide nothing from lwj, and tasks get the variable' '
    echo "function rexecd_init() wreck.environ.PLUGGED = \"yes\" end" >plugin.lua &&
    PYTHONPATH=$PWD/project lwj start --size 2 -S wrexec.lua_pattern="$PWD/plugin.lua" "
        wreckrun -N 2 printenv PYTHONPATH PLUGGED && lwj exec -n -r 1 printenv PYTHONPATH &&
        lwj jobs --json >/dev/null && lwj doctor >/dev/null" >got &&
    lines "$PWD/project" "$PWD/project" "$PWD/project" yes yes >expected &&
    sort got | test_cmp expected -
'

test_expect_success 'nor do modules in the working folder, even if PYTHONPATH names it' '
    (cd project && test_prints ran env PYTHONPATH=:. lwj start wreckrun echo ran)
'

test_expect_success 'a broker that replaces a dead one is isolated too' '
    FLUX_URI=$(PYTHONPATH=$PWD/project lwj start --detach --state-dir state) && export FLUX_URI &&
    test_when_finished "lwj stop --force; unset FLUX_URI" &&
    kill -KILL "$(lwj getattr broker.pid)" &&
    test_prints ran wreckrun echo ran
'

test_expect_success 'the other variables of Python reach only the tasks' '
    for setting in PYTHONINSPECT=1 PYTHONWARNINGS=error PYTHONOPTIMIZE=2 PYTHONIOENCODING=utf-16; do
        test_prints "${setting#*=}" env "$setting" lwj start wreckrun printenv "${setting%=*}" 2>err &&
            test_must_be_empty err || return 1
    done &&
    PYTHONPROFILEIMPORTTIME=1 lwj start wreckrun true 2>imports &&
    test_grep lwj_cmd imports && test_grep ! "trio|lwj_shell" imports
'

test_expect_success "a site's lwj, which only PYTHONPATH leads to, works beside the project" '
    python3 -m venv --without-pip bare &&
    site=$(python3 -c "import sys; print(*filter(None, sys.path), sep=\":\")") &&
    test_must_fail bare/bin/python -c "import lwj" &&
    set -- "$PWD/bare/bin/python" "$(command -v lwj)" &&
    test_prints "ran" env PYTHONPATH="$PWD/project:$site" "$@" start --size 2 "$@" wreckrun echo ran
'

test_expect_success 'setup: an install whose broker is broken' '
    patched_install broken && cat >broken/patch.py <<-\END
	import os, sys
	class Finder:
	    def find_spec(self, name, *_):
	        if name == "trio":
	            exec(os.environ["FAULT"])
	sys.meta_path.insert(0, Finder())
	END
'

test_expect_success 'a broker that fails as it starts gives the cause to the command and to lwj doctor' '
    export FAULT="raise ImportError(\"libbroken.so is missing\")" &&
    cause="the broker failed as it started: ImportError: libbroken.so is missing" &&
    test_refused "$cause" broken/bin/wreckrun true &&
    test_refused "$cause" broken/bin/lwj start true &&
    test_expect_code 1 broken/bin/lwj doctor >out && test_grep "^FAIL +instance +$cause" out
'

test_expect_success 'so does one that is killed' '
    export FAULT="os.kill(os.getpid(), 9)" &&
    cause="the broker got signal 9 .Killed. as it started" &&
    test_refused "$cause; see .*/broker.log" broken/bin/wreckrun true &&
    test_refused "$cause" broken/bin/lwj start true &&
    test_expect_code 1 broken/bin/lwj doctor >out && test_grep "^FAIL +instance +$cause" out
'

test_expect_success 'an SQLite that is too old is named' '
    export FAULT="import sqlite3; sqlite3.sqlite_version, sqlite3.sqlite_version_info = \"3.7.17\", (3, 7, 17)" &&
    test_refused "SQLite 3.7.17, and lwj needs 3.24 or later; .*conda" broken/bin/lwj start true
'

test_done
