-- The option layer, which needs no instance until a job is submitted.
local check = require "check"
local posix = require "posix"
local wreck = require "wreck"
local is, fails = check.is, check.fails

local function parsed(line, options)
    local w, words = wreck.new { prog = "test" }, { [0] = "script" }
    for word in line:gmatch("%S+") do words[#words + 1] = word end
    assert(w:add_options(options or {}))
    local ok, problem = w:parse_cmdline(words)
    if ok ~= true then return nil, problem end
    return w
end

local w = parsed("-n 2 -g4 -vl --cores-per-task=3 -N2 -T 1.5m -o gpubind=per-task -o nokz cmd -n 9")
is(w.opts, { n = "2", g = "4", v = true, l = true, c = "3", N = "2", T = "1.5m", o = "nokz" })
is({ w.optind, w.cmdline, w.job_options }, { 13, { "cmd", "-n", "9" }, { gpubind = "per-task", nokz = true } })
is({ w.ntasks, w.nnodes, w.ncores, w.ngpus, w.walltime }, { 2, 2, 6, 8, 90 })
is({ w:getopt("g"), w:getopt("J") }, { "4" })
local request = w:jobreq()
is({ request.ntasks, request.ngpus, request["opts.gpus-per-task"], request.walltime }, { 2, 8, 4, 90 })
is({ request.cmdline, request.cwd }, { w.cmdline, posix.getcwd() })
is({ request.output, request.options }, { { labelio = true }, w.job_options })

w = parsed("-- -cmd")
is({ w.opts, w.optind, w.ntasks, w.ncores, w.ngpus, w.job_options, w.nnodes, w.walltime }, { {}, 2, 1, 1, 0, {} })
is({ parsed("-N2 -t3 cmd").ntasks, parsed("-T1d cmd").walltime }, { 6, 86400 })
is(parsed("--labelio cmd").opts, { l = true })

-- What a script changes is what it submits.
w = parsed("-n2 -l -J old cmd")
is({ w:setopt("g", 3), w:setopt("l", false), w:getopt("g"), w.ngpus }, { true, true, 3, 6 })
fails("not 'x'", w:setopt("g", "x"))
w.opts.J, w.cmdline, w.walltime, w.job_options.nokz = "new", { "sleep", 1 }, 30, true
request = w:jobreq()
is({ request.name, request.cmdline, request.walltime }, { "new", { "sleep", "1" }, 30 })
is({ request.options, request.ngpus, request.output }, { { nokz = true }, 6 })
w.ntasks, w.ncores = 4, 8
request = w:jobreq()
is({ request.ntasks, request.ngpus, request["opts.cores-per-task"] }, { 4, 12, 2 })
w.ntasks = 0
fails("ntasks takes a whole number", w:jobreq())
fails("not been parsed", wreck.new {}:jobreq())

-- Options of its own.
w = parsed("-d -q fast --dry_run --priority high --mem 1K -n3 cmd", {
    { name = "detach", char = "d", usage = "an option of wreckrun alone" },
    { name = "queue", char = "q", arg = "NAME", usage = "where to wait" },
    { name = "dry_run" },
    { name = "priority", arg = "WORD", usage = "hides the built-in" },
})
is(w.opts, { d = true, q = "fast", dry_run = true, priority = "high", mem = "1K", n = "3" })
is({ w:jobreq().priority, w:jobreq().mem }, { 0, 3072 })
fails("^%-%-ntasks is taken", w:add_options { { name = "ntasks", char = "z" } })
fails("^%-g is taken, by %-g, %-%-gpus%-per%-task", w:add_options { { name = "fine" }, { name = "group", char = "g" } })
fails("^%-q is taken", w:add_options { { name = "quiet", char = "q" } })
fails("needs a name", w:add_options { { char = "z" } })
fails("one letter", w:add_options { { name = "zed", char = "zz" } })
is(w:add_options { { name = "fine" } }, true)

for line, pattern in pairs {
    ["-g -1 cmd"] = "'%-1'", ["-g 1.5 cmd"] = "'1.5'", ["-g abc cmd"] = "'abc'", ["-n 0 cmd"] = "'0'",
    ["-T 5x cmd"] = "'5x'", ["-o nosuch cmd"] = "'nosuch'", ["--ngpus 2 cmd"] = "use %-g", ["-n"] = "needs",
    ["-N3 -n2 cmd"] = "3 nodes", ["-n2"] = "no command",
} do
    fails(pattern, parsed(line))
end

for name, value in pairs { SLURM_JOBID = "1", MY_SLURM_X = "\255", HOSTNAME = "h" } do posix.setenv(name, value) end
local environ = wreck.get_filtered_env()
is({ environ.MY_SLURM_X, environ.SLURM_JOBID, environ.HOSTNAME }, { "\255" })
is(parsed("cmd"):jobreq().environ, environ)
is(parsed("-o no-filter-jobid cmd"):jobreq().environ.SLURM_JOBID, "1")
is(parsed("-S cmd"):jobreq().environ, nil)
