#!/bin/sh
test_description='lwj lua as the lua command, and the modules that need no instance'
. "$(dirname "$0")/harness.sh"

# Nothing here may reach an instance, or start one.
export FLUX_URI="local://$TEST_SCRATCH/nobody" LUA_PATH="$TEST_DIR/lua/?.lua;;"
odd=$(printf 'a\377b')

test_expect_success 'a script gets its arguments in arg and ..., whatever their bytes' '
	echo "print(arg[-2], arg[-1], arg[0], #arg, x, ...)" >args.lua &&
	test_prints "$(printf "%s\t" -e x=1 args.lua 3 1 --help "")$odd" lwj lua -e x=1 args.lua --help "" "$odd"
'

test_expect_success '-e and -l run in order, after LUA_INIT, and LUA_PATH is searched' '
	mkdir lib && echo "order = order .. \"l\"" >lib/mine.lua &&
	echo "error \"not the bindings\"" >lib/wreck.lua &&
	test_prints "iel	Lua 5.1	nil" env LUA_PATH="lib/?.lua" LUA_INIT="order = \"i\"" \
		lwj lua -e "order = order .. \"e\"" -lmine -l wreck --execute "print(order, _VERSION, python)"
'

test_expect_success 'the script can come from stdin' '
	echo "print(1, ...)" >stdin.lua &&
	test_prints 1 lwj lua <stdin.lua &&
	test_prints "1	x" lwj lua - x <stdin.lua &&
	test_prints "print(1, ...)" lwj lua -e "print(io.read())" <stdin.lua
'

test_expect_success 'a #! line, a byte order mark and CRLF are taken, and lines still count' '
	printf "\357\273\277#!/usr/bin/env lua\r\nprint(debug.getinfo(1).currentline)\r\n" >windows.lua &&
	test_prints 2 lwj lua windows.lua &&
	printf "#!/usr/bin/env lua\nprint(debug.getinfo(1).currentline)\n" >plain.lua &&
	test_prints 2 lwj lua plain.lua
'

test_expect_success 'os.exit gives the code, and no ending loses buffered output' '
	for ending in "os.exit(7)/7" "error()/1" "/0"; do
		test_expect_code "${ending#*/}" env -u PYTHONUNBUFFERED \
			lwj lua -e "io.write(1) kept = io.open(\"kept\", \"w\") kept:write(2) ${ending%/*}" >out &&
		test_prints 12 cat out kept || return 1
	done
'

test_expect_success 'an error exits 1 with the file and line, and nothing of Python or the host' '
	printf "local function f()\n  require(\"posix\").read({})\nend\nf()\n" >bad.lua &&
	test_expect_code 1 lwj lua bad.lua 2>err &&
	test_grep "^lua: bad.lua:2: bad argument to .read" err &&
	test_grep "bad.lua:4: in main chunk" err &&
	test_grep ! "Traceback|\.py|standalone|xpcall" err
'

test_expect_success 'bad syntax, a missing script and bad options are one line each' '
	printf "\nx = = 1\n" >syntax.lua &&
	test_refused "^lua: syntax.lua:2: " lwj lua syntax.lua &&
	test_refused "cannot open nosuch.lua" lwj lua nosuch.lua &&
	test_refused "not a string" lwj lua -e "error {}" &&
	test_refused "unsupported option .-i" lwj lua -i &&
	test_refused "-e. needs a value" lwj lua -e
'

test_expect_success 'the bindings work inside coroutines' '
	test_prints 0-1 lwj lua -e "print(coroutine.wrap(function() return require \"flux.affinity\".cpuset.new \"1,0\" end)())"
'

test_expect_success 'a signal ends a script that loops, and commands ignore none' '
	test_expect_code 141 lwj lua -e "local p = require \"posix\" p.kill(p.getpid().pid, p.SIGPIPE) while 1 do end" &&
	test_prints 13 lwj lua -e "print(os.execute \"kill -PIPE \$\$\")"
'

test_expect_success 'during os.execute, an interrupt that the script does not handle ends only the command' '
	cat >interrupt.lua <<-\EOF &&
	print(os.execute(), os.execute "kill -INT $PPID $$")
	io.stdout:flush()
	local posix = require "posix"
	posix.kill(posix.getpid().pid, posix.SIGINT)
	EOF
	test_expect_code 130 env --default-signal=INT lwj lua interrupt.lua >out && test_prints "1 2" xargs <out
'

test_expect_success 'io.popen reads and writes, and its commands are waited for; os.tmpname makes the file' '
	cat >popen.lua <<-\EOF &&
	local check = require "check"
	local first, second = io.popen("sort >sorted", "w"), io.popen("cat; echo late", "w")
	first:write("b\n\255\na\n")
	check.is({ io.type(first), io.close(first), io.type(first) }, { "file", true, "closed file" })
	check.is(io.popen("cat sorted"):read("*a"), "a\nb\n\255\n")
	check.raises("closed file", function() first:close() end)
	check.fails("Invalid argument", io.popen("true", "rw"))
	assert(os.remove(os.tmpname()))
	second:write("never closed, ")
	EOF
	LC_ALL=C lwj lua popen.lua >out &&
	test_prints "never closed, late" cat out
'

test_expect_success 'alt_getopt, hostlist, affinity, timer and posix' '
	test_prints "before after 1" lwj lua "$TEST_DIR/lua/modules.lua"
'

test_expect_success 'the option layer' 'lwj lua "$TEST_DIR/lua/options.lua"'

test_expect_success 'the usage has the built-in options and those of the script' '
	lwj lua "$TEST_SOURCE/examples/sweep.lua" --help 2>usage &&
	test_grep "^Usage: sweep " usage &&
	test_grep "^  -g, --gpus-per-task N " usage &&
	test_grep "^  -J, --name NAME " usage &&
	test_grep "^  -s, --seeds N +number of jobs" usage
'

test_expect_success 'a bad command line is one line, whether or not the script repeats it' '
	test_refused "^sweep: -g takes .*abc" lwj lua "$TEST_SOURCE/examples/sweep.lua" -g abc true &&
	test_refused "^sweep: --seeds takes .*0" lwj lua "$TEST_SOURCE/examples/sweep.lua" -s 0 true &&
	test_refused "^p: no command" lwj lua -e "w = require \"wreck\".new {prog = \"p\"}
		w:die(\"%s\\n\", select(2, w:parse_cmdline {}))"
'

test_expect_success 'say, verbose and die print after the name' '
	cat >talk.lua <<-\EOF &&
	local w = require("wreck").new { prog = "talk" }
	w:parse_cmdline { "cmd" }
	w:say("%d%%\n", 5)
	w:verbose("quiet\n")
	w:setopt("v", true)
	w:verbose("%s\n", "loud")
	w:die("100% %s")
	EOF
	test_expect_code 1 lwj lua talk.lua 2>err &&
	sed "s/[0-9.]*s: /TIME /" err >actual &&
	printf "talk: %s\n" 5% "TIME loud" "100% %s" >expected &&
	test_cmp expected actual
'

test_expect_success 'with no instance to reach, submit fails and says why' '
	test_refused "^sweep: nobody serves" lwj lua "$TEST_SOURCE/examples/sweep.lua" true
'

test_done
