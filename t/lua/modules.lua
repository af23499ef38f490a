-- The helper modules, which need no instance.
local check = require "check"
local is, fails, raises = check.is, check.fails, check.raises

do -- flux.alt_getopt
    local get_opts = require("flux.alt_getopt").get_opts
    local names = { help = "h", timeout = "t", level = 1, dry = 0 }
    local function parse(words) return { get_opts(words, "hvt:", names) } end
    is(parse { "-hv", "-t5", "cmd", "-v" }, { { h = true, v = true, t = "5" }, 3 })
    is(parse { "-vt", "5", "--help" }, { { h = true, v = true, t = "5" }, 4 })
    is(parse { "--timeout=a=b", "--level", "-2", "--dry", "-" }, { { t = "a=b", level = "-2", dry = true }, 5 })
    is(parse { "--timeout", "", "--", "-v" }, { { t = "" }, 4 })
    is(parse {}, { {}, 1 })
    is(parse { "-vx" }, { nil, "Unknown option '-x'" })
    is(parse { "--time=1" }, { nil, "Unknown option '--time'" })
    is(parse { "-t" }, { nil, "Option '-t' needs a value" })
    is(parse { "--help=1" }, { nil, "Option '--help' takes no value" })
end

do -- flux.hostlist
    local hostlist = require "flux.hostlist"
    local h = hostlist.new("n[1-3],n5")
    is({ type(h), #h, h[1], h[4], h[5], h[-1], tostring(h) }, { "userdata", 4, "n1", "n5", nil, "n5", "n[1-3,5]" })
    is(h:expand(), { "n1", "n2", "n3", "n5" })
    is(h:expand(function(name) return name ~= "n2" and name:upper() or nil end), { "N1", "N3", "N5" })
    is({ h:find("n5"), h:find("n4") }, { 4 })
    local seen = {}
    for name in h:next() do seen[#seen + 1] = name end
    is(seen, h:expand())
    h:concat("n10,a,n2")
    is(tostring(h), "n[1-3,5,10],a,n2")
    is(tostring(h:sort()), "a,n[1-2,2-3,5,10]")
    is(tostring(h:uniq()), "a,n[1-3,5,10]")
    is(tostring(hostlist.union("n3,n1", hostlist.new("n[1-2]"), "m")), "m,n[1-3]")
    is(hostlist.new("r[1-2]n[09-10]-ib x"):expand(), { "r1n09-ib", "r1n10-ib", "r2n09-ib", "r2n10-ib", "x" })
    for _, text in ipairs { "", "7", "[0-3]", "[0,2]", "n[008-011]", "n[9-10]", "n[1,02]", "x12345678901234567890" } do
        is(tostring(hostlist.new(text)), text)
    end
    is(tostring(hostlist.new():concat(0):concat(1)), "[0-1]")
    is(tostring(hostlist.new(hostlist.new("n[1-2],m"):expand())), "n[1-2],m")
    is(hostlist.new("n1,n2") == hostlist.new("n[1-2]"), true)
    for _, text in ipairs { "n[1-", "n[3-1]", "n[a]", "n[]", "n]", "n[1,]", "n[1-99999999999]" } do
        fails("Invalid hostlist", hostlist.new(text))
    end
    raises("with a colon", function() h.sort("n1") end)
end

do -- flux.affinity
    local affinity = require "flux.affinity"
    local set = affinity.cpuset.new("0-2,5")
    is({ tostring(set), set:count(), set:first(), set:last(), set:expand() }, { "0-2,5", 4, 0, 5, { 0, 1, 2, 5 } })
    set:set(7)
    set:clr(0)
    is({ set:isset(7), set:isset(0), tostring(set) }, { true, false, "1-2,5,7" })
    set:union("3-4")
    set:union(affinity.cpuset.new(9))
    is(tostring(set), "1-5,7,9")
    set:intersect("0-3,9")
    set:intersect(affinity.cpuset.new("2-9"))
    is(tostring(set), "2-3,9")
    is({ tostring(affinity.cpuset.new("0x27")), tostring(affinity.cpuset.new()) }, { "0-2,5", "" })
    fails("Invalid CPU set 'x'", affinity.cpuset.new("x"))
    fails("Invalid CPU set", affinity.cpuset.new("0-99999999999"))
    raises("Invalid CPU '%-1'", function() set:set(-1) end)

    local function allowed() return check.output("grep Cpus_allowed_list /proc/self/status"):match("%S+$") end
    local all = affinity.getaffinity()
    is(affinity.cpuset.new(allowed()):intersect(all), all) -- the kernel's list has offline CPUs too
    is(affinity.setaffinity(affinity.cpuset.new(all:last())), true)
    is(allowed(), tostring(all:last()))
    fails("Invalid argument", affinity.setaffinity(""))
    assert(affinity.setaffinity(all))
end

local posix = require "flux.posix"

do -- flux.timer
    local stopwatch = require("flux.timer").new()
    posix.sleep(0.02)
    local lap = stopwatch:get()
    assert(lap >= 0.02 and lap + stopwatch:get() <= stopwatch:get0())
    posix.sleep(0.02)
    stopwatch:set()
    assert(stopwatch:get() <= stopwatch:get0() - 0.04)
end

do -- posix
    is(require("posix") == posix, true)
    is(posix.setenv("ODD", "a\255b"), 0)
    posix.setenv("ODD", "ignored", false)
    is({ posix.getenv().ODD, posix.getenv("ODD") }, { "a\255b", "a\255b" })
    is({ os.getenv("ODD"), check.output("echo $ODD") }, { "a\255b", "a\255b" })
    posix.setenv("ODD", nil)
    is(os.getenv("ODD"), nil)

    local start = posix.getcwd()
    is({ posix.mkdir("d\255"), posix.chdir("d\255"), posix.getcwd() }, { 0, 0, start .. "/d\255" })
    fails("^nowhere: No such file or directory$", posix.chdir("nowhere"))
    fails("File exists", posix.mkdir("."))

    fails("No such file", posix.stat("file"))
    local file = io.open("file", "w")
    is(posix.write(posix.fileno(file), "12345"), 5)
    file:close()
    is({ posix.stat("file").st_size, posix.stat("file").size, posix.stat(".", "type") }, { 5, 5, "directory" })

    -- As in Lua's C functions, a number and a string stand for each other.
    is({ posix.stat(1), posix.mkdir(1), posix.stat(1, "type") }, { nil, 0, "directory" })
    local from, to = posix.pipe()
    is({ posix.write(tostring(to), 1.5), posix.read(tostring(from), "9") }, { 3, "1.5" })
    is({ posix.close(tostring(from)), posix.close(tostring(to)), posix.sleep("0") }, { 0, 0, 0 })

    local reader, writer = posix.pipe()
    os.execute("printf '\\377!' >/dev/fd/" .. writer)
    is({ posix.close(writer), posix.read(reader, 10), posix.read(reader, 10) }, { 0, "\255!", "" })
    fails("Bad file descriptor", posix.close(writer))

    is(tostring(posix.getpid().pid), check.output("echo $PPID"))
    is(posix.kill(posix.getpid("pid"), 0), 0)
    is({ posix.SIGINT, posix.SIGKILL, posix.SIGALRM, posix.SIGTERM }, { 2, 9, 14, 15 })

    local before, now, seconds, nanoseconds = os.time(), posix.gettimeofday(), posix.clock_gettime(0)
    assert(before <= now.sec and now.sec <= seconds and now.usec < 1e6 and nanoseconds < 1e9)
    assert(posix.clock_gettime("monotonic") < seconds)

    raises("bad argument to 'read'", function() posix.read("x", 1) end)
    fails("No such file", posix.exec("/nowhere"))
    io.write("before ")
    posix.exec("/bin/sh", { "-c", "echo $0 $1", "after", 1 })
end
