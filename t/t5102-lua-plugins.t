#!/bin/sh
test_description='shell plugins in Lua'
. "$(dirname "$0")/harness.sh"
printf '[jobs]\nkill-grace = "1s"\n' >config.toml
test_under_lwj --size 2 --config config.toml -S "wrexec.lua_pattern=$TEST_SCRATCH/plugins/*.lua"

export LUA_PATH="$TEST_DIR/lua/?.lua"

# plugin NAME: write a plugin from stdin, for this test only.
plugin() {
	mkdir -p plugins && cat >"plugins/$1.lua" && test_when_finished "rm -f plugins/$1.lua"
}

test_expect_success 'with no plugin, the shell has no helper and nothing loads Lua' '
	wreckrun sh -c "cat /proc/\$PPID/maps /proc/$(lwj getattr broker.pid)/maps; grep -l \"^PPid:.\$PPID\$\" /proc/[0-9]*/status >children 2>/dev/null; :" >maps &&
	test_grep python maps && test_grep ! lupa maps &&
	test_line_count 1 children
'

test_expect_success 'each hook runs in its turn, and sees the job and its task' '
	plugin trace <<-\EOF &&
	local function note(...)
	    local file = io.open("trace." .. wreck.nodeid, "a")
	    file:write(table.concat({ ... }, " "), "\n")
	    file:close()
	end
	function rexecd_init()
	    note("init", wreck.id, wreck.flux.rank, wreck.nnodes, wreck.tasks_per_node[wreck.nodeid], wreck.argv[0],
	        wreck.argv[1], tostring(wreck.kvsdir), wreck:getopt("gpubind"), tostring(wreck:getopt("nokz")))
	end
	function rexecd_task_init() note("task", wreck.taskid, wreck.globalid, tostring(wreck.by_task)) end
	function rexecd_task_exit()
	    wreck.by_task.seen = { wreck.taskid, wreck.exit_status, wreck.exitcode or "nil", wreck.termsig or "nil" }
	end
	function rexecd_complete() note("complete", tostring(wreck.kvsdir.state == "complete"), tostring(wreck.taskid)) end
	function rexecd_exit() note("exit", wreck.kvsdir.state) end
	EOF
	test_expect_code 143 wreckrun -N2 -n3 -o gpubind=off sh -c "test \$FLUX_TASK_RANK = 2 && kill \$\$; exit \$FLUX_TASK_RANK" &&
	id=$(lwj last) &&
	wait_until grep -q ^exit trace.0 && wait_until grep -q ^exit trace.1 &&
	cat >expected <<-EOF &&
	init $id 0 2 2 sh -c lwj.$id off nil
	task 0 0 lwj.$id.0
	task 1 1 lwj.$id.1
	complete false nil
	exit complete
	init $id 1 2 1 sh -c lwj.$id off nil
	task 0 2 lwj.$id.2
	complete false nil
	exit complete
	[0, 0, 0, "nil"]
	[1, 256, 1, "nil"]
	[0, 15, "nil", 15]
	EOF
	{ cat trace.0 trace.1 && kvs get "lwj.$id.0.seen" "lwj.$id.1.seen" "lwj.$id.2.seen"; } >actual &&
	test_cmp expected actual
'

test_expect_success 'rexecd_init changes the environment of all tasks, rexecd_task_init anything of one' '
	plugin environ <<-\EOF &&
	local affinity, count = require "flux.affinity", 0
	function rexecd_init()
	    wreck.environ.ALL = wreck.environ.ODD .. wreck.environ:get().FLUX_JOB_SIZE
	    wreck.environ.ODD = nil
	end
	function rexecd_task_init()
	    count = count + 1
	    wreck.environ.COUNT = count
	    if wreck.environ.FLUX_TASK_RANK == "0" then
	        wreck.environ.ONE = affinity.getaffinity():last()
	        assert(affinity.setaffinity(wreck.environ.ONE) and require("posix").chdir("plugins"))
	    end
	end
	EOF
	cat >show <<-\EOF &&
	cpus=$(awk "/Cpus_allowed_list/ { print \$2 }" /proc/self/status)
	echo "$ALL ${ODD-unset} $COUNT $(basename "$(pwd -P)") $(test "$cpus" = "${ONE-none}" && echo bound || echo "${ONE-free}")"
	EOF
	ODD=$(printf "\377") wreckrun -ln2 sh "$PWD/show" >out &&
	printf "0: \3772 unset 1 plugins bound\n1: \3772 unset 1 scratch free\n" >expected &&
	LC_ALL=C sort out >actual && test_cmp expected actual
'

test_expect_success 'plugins load in name order, each with its own globals, and afresh for each job' '
	plugin 2 <<-\EOF &&
	mine = 2 function rexecd_init() wreck.environ.X = wreck.environ.X .. mine .. tostring(other) end
	EOF
	plugin 1 <<-\EOF &&
	mine, other = 1, 1 function rexecd_init() wreck.environ.X = mine end
	EOF
	test_prints 12nil wreckrun printenv X &&
	echo "function rexecd_init() wreck.environ.X = 3 end" >plugins/1.lua &&
	test_prints 32nil wreckrun printenv X
'

test_expect_success 'watchers that a hook has set run while the tasks do, and can fail the job' '
	plugin watch <<-\EOF &&
	function rexecd_init()
	    local f = wreck.flux
	    f:kvswatcher { key = tostring(wreck.kvsdir) .. ".question", handler = function(w, question)
	        if question == "fail" then error("asked to") end
	        if question then f:timer { timeout = 1, handler = function() wreck.kvsdir.answer = question + 1 end } end
	    end }
	    f:timer { timeout = 1e9, handler = error }
	end
	function rexecd_complete() wreck.kvsdir.completed = true end
	EOF
	test_prints 42 wreckrun sh -c "kvs put \$FLUX_JOB_KVSPATH.question=41 && kvs get -W \$FLUX_JOB_KVSPATH.answer" &&
	test_prints true field "$(lwj last)" completed &&
	test_expect_code 1 wreckrun sh -c "kvs put \$FLUX_JOB_KVSPATH.question=fail && exec gated never" 2>err &&
	test_grep "^rank0: Error: plugin .*/watch.lua:4: asked to$" err
'

test_expect_success 'log_msg goes to dmesg, and log_error to the errors of a job that still succeeds' '
	plugin log <<-\EOF &&
	function rexecd_init() wreck:log_msg("note %d", 1) wreck:log_error("warning %d\n", 2) end
	function rexecd_exit() error("too late") end
	EOF
	wreckrun true &&
	test_prints "[\"rank0: Error: warning 2\"]" kvs get -j "lwj.$(lwj last).errors" &&
	wait_until eval "lwj dmesg | grep \"log.lua:2: too late\"" &&
	lwj dmesg >log && test_grep "note 1$" log
'

test_expect_success 'a plugin that raises fails its job, with the file and line' '
	plugin broken </dev/null &&
	for hook in init task_init task_exit complete; do
		printf "function rexecd_%s()\n  local x = nil + 1\nend\n" $hook >plugins/broken.lua &&
		test_expect_code 1 wreckrun touch "ran-$hook" 2>err &&
		test_grep "^rank0: Error: plugin $TEST_SCRATCH/plugins/broken.lua:2: attempt to perform" err &&
		test_grep ! Traceback err &&
		test_prints failed kvs get -j "lwj.$(lwj last).state" || return 1
	done &&
	test_prints "ran-complete ran-task_exit" echo ran-*
'

test_expect_success 'so does one that dies, exits or cannot be loaded, on whichever node' '
	plugin broken </dev/null &&
	for case in "function rexecd_init() if wreck.nodeid == 1 then pcall(wreck.die, wreck, \"no %d\", 5) end end/rank1: Error: no 5$" \
		"x = = 1/broken.lua:1: unexpected symbol" "function rexecd_task_init() os.exit(0) end/broken.lua:1: os.exit" \
		"os.execute \"kill -9 \$PPID\"/plugins exited with signal 9" \
		"wreck.environ[\"A=B\"] = 1/broken.lua:1: bad argument"; do
		echo "${case%/*}" >plugins/broken.lua &&
		test_expect_code 1 wreckrun -N2 gated never 2>err &&
		test_grep "${case#*/}" err || return 1
	done
'

test_expect_success 'one that loops or blocks holds up no other job, and its own can be cancelled' '
	plugin stuck <<-\EOF &&
	local function stick(hook)
	    if wreck.environ.STUCK ~= hook then return end
	    os.execute(("echo %d >%s.arrived"):format(require("posix").getpid().pid, hook))
	    while true do
	        if hook ~= "init" then os.execute("sleep 1") end
	    end
	end
	function rexecd_init() stick("init") end
	function rexecd_task_init() stick("task_init") end
	function rexecd_complete() stick("complete") end
	EOF
	for hook in init task_init complete; do
		id=$(STUCK=$hook lwj submit true) &&
		await_gate $hook &&
		test_prints free wreckrun echo free &&
		lwj cancel "$id" &&
		await_state "$id" complete &&
		wait_until process_is_gone "$(cat $hook.arrived)" || return 1
	done
'

test_expect_success 'the example gives each task a folder, and removes them even after a kill' '
	plugin scratch <"$TEST_SOURCE/examples/scratch-plugin.lua" &&
	mkdir tmp &&
	test_expect_code 137 env TMPDIR="$PWD/tmp" wreckrun -n2 sh -c "cd \$SCRATCH && pwd && kill -9 \$\$" >out &&
	test_grep "/tmp/job-$(lwj last)\..*/0$" out && test_grep "/1$" out &&
	test_prints 9 kvs get "lwj.$(lwj last).1.killed_by" &&
	rmdir tmp
'

test_expect_success 'a plugin that unsets FLUX_URI does not keep orphans from being found' '
	plugin unset <<-\EOF &&
	function rexecd_init() wreck.environ.FLUX_URI = nil end
	EOF
	wreckrun bash -c "ulimit -S -x hard; sleep 1000 & echo \$!" >pid && process_is_gone "$(cat pid)"
'

test_done
