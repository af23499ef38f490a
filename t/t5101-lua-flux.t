#!/bin/sh
test_description='the flux and wreck modules on an instance, and wreckrun -P'
. "$(dirname "$0")/harness.sh"
test_under_lwj --size 2 --gpus 8

export LUA_PATH="$TEST_DIR/lua/?.lua"

test_expect_success 'jobs are submitted, followed and listed' '
	test_when_finished "cat err" &&
	lwj lua "$TEST_DIR/lua/jobs.lua" >out 2>err &&
	printf "1: a\377\nedited\n" >expected &&
	test_cmp expected out &&
	test_prints "1: err" cat err
'

test_expect_success 'attributes, requests and the KVS' 'lwj lua "$TEST_DIR/lua/kvs.lua"'

test_expect_success 'events, the reactor and watchers' 'lwj lua "$TEST_DIR/lua/reactor.lua"'

test_expect_success 'a barrier holds the tasks of all ranks until the last has come' '
	cat >barrier.lua <<-\EOF &&
	local f = require("flux").new()
	f:kvs_put("arrived." .. f.rank, true)
	assert(f:kvs_commit() and f:barrier("meeting", f.size))
	print(f.rank, f:kvs_get("arrived." .. 1 - f.rank))
	EOF
	wreckrun -N2 lwj lua barrier.lua >out &&
	test_prints "$(printf "0\ttrue\n1\ttrue")" sort out
'

test_expect_success 'the example submits a job for each seed' '
	lwj lua "$TEST_SOURCE/examples/sweep.lua" --seeds 2 -n 2 -g 4 sh -c "echo \$SEED >>seeds" >out &&
	last=$(lwj last) &&
	test_grep "^job $last: seed 2, 2 tasks, 8 GPUs$" out &&
	lwj wait "$((last - 1))-$last" &&
	test_prints "$(printf "1\n1\n2\n2")" sort seeds &&
	test_prints 8 kvs get "lwj.$last.ngpus"
'

test_expect_success '-P sees wreck and lwj, and what it sets takes effect' '
	wreckrun -ln2 -P "
		for task = 0, wreck.ntasks - 1 do lwj[task .. \".environ\"] = { OWN = wreck.cmdline[1] .. task } end
		lwj.R_lite = { { rank = 1, children = { core = \"0-1\" } } }
		assert(wreck:getopt(\"l\") and lwj.state == \"reserved\" and wreck.flux.size == 2)
	" sh -c "echo \$OWN \$(lwj getattr rank)" >out &&
	test_prints "$(printf "0: sh0 1\n1: sh1 1")" sort out
'

test_expect_success 'an error in -P fails the job, which never runs' '
	for case in "x = = 1/hook:1: unexpected" "error(\"mine\")/hook:1: mine" "wreck:die(\"%d\", 5)/hook:1: 5" \
		"lwj.ntasks = \"x\"/ntasks takes" "os.exit(3)/os.exit"; do
		test_expect_code 1 wreckrun -P "${case%/*}" touch ran 2>err &&
		test_grep "${case#*/}" err && test_grep ! Traceback err &&
		test_prints failed kvs get -j "lwj.$(lwj last).state" || return 1
	done &&
	test ! -e ran
'

test_expect_success 'under lwj compat, a #! line finds lua, in jobs too' '
	printf "#!/usr/bin/env lua\nprint(require \"flux\".new().size, ...)\n" >script &&
	chmod +x script &&
	test_prints "2	x" lwj compat wreckrun ./script x
'

test_expect_success 'when the instance ends, the reactor and later calls fail, and nothing hangs' '
	cat >orphan.lua <<-\EOF &&
	local check = require "check"
	local f = require("flux").new()
	f:kvswatcher { key = "x", handler = function() os.execute("lwj stop") end }
	check.fails("has gone", f:reactor())
	check.fails(".", f:kvs_get("x"))
	EOF
	uri=$(lwj start --detach) &&
	test_when_finished "FLUX_URI=$uri lwj stop 2>/dev/null || :" &&
	FLUX_URI=$uri lwj lua orphan.lua
'

test_done
