-- Events, the reactor and its watchers.
local check = require "check"
local flux = require "flux"
local posix = require "posix"
local is, fails, raises = check.is, check.fails, check.raises

local f, other = assert(flux.new()), assert(flux.new())

do -- events
    is({ f:subscribe("a."), f:subscribe("a.b"), f:subscribe("z") }, { true, true, true })
    is(other:sendevent({ n = 1, odd = "\255" }, "a.b.%d", 7), true)
    other:sendevent("unheard")
    other:sendevent("a.100%")
    is({ f:recv_event() }, { { n = 1, odd = "\255" }, "a.b.7" })
    is({ f:recv_event() }, { {}, "a.100%" })
    is(f:unsubscribe("a."), true)
    fails("No such file", f:unsubscribe("a."))
    other:sendevent("a.c")
    other:sendevent("z")
    is({ f:recv_event() }, { {}, "z" })
end

do -- timers, and the ways in which a reactor ends
    is(f:reactor(), 0)
    local calls = {}
    local function note(handle, w) calls[#calls + 1] = handle == f and w.label end
    local early = f:timer { timeout = 1, handler = note }
    local late = f:timer { timeout = 20, oneshot = true, handler = note }
    early.label, late.label = "early", "late"
    is({ type(late), late.timeout, late.oneshot }, { "userdata", 20, true })
    is({ type(late.id), late.id ~= early.id }, { "number", true })
    is(f:timer { timeout = 1, handler = error }:remove(), true)
    is({ f:reactor(), calls }, { 0, { "early", "late" } })

    local ticks, on_tick = 0, nil
    local ticker = f:timer { timeout = 1, oneshot = false, handler = function()
        ticks = ticks + 1
        return on_tick and on_tick()
    end }
    is({ f:reactor("once"), ticks }, { 1, 1 })
    on_tick = function() if ticks == 4 then f:reactor_stop() end end
    is({ f:reactor(), ticks }, { 1, 4 })
    on_tick = function() f:reactor_stop_error("enough") end
    fails("^enough$", f:reactor())
    on_tick = function() f:reactor_stop_error() end
    fails("error", f:reactor())
    on_tick = function() return -1 end
    fails("returned %-1", f:reactor())
    on_tick = function() error("oops") end
    raises("oops", function() f:reactor() end)
    ticker:remove()
    fails("'handler'", f:timer { timeout = 1 })
    fails("'timeout'", f:timer { handler = print })
end

local function put(key, value)
    other:kvs_put(key, value)
    assert(other:kvs_commit())
end

do -- kvswatcher
    local seen, steps = {}, { 1, "two", false }
    f:kvswatcher { key = "w.key", handler = function(w, value)
        seen[#seen + 1] = tostring(value)
        if #seen > #steps + 1 then return w:remove() end
        put(w.key, steps[#seen])
    end }
    is({ f:reactor(), seen }, { 0, { "nil", "1", "two", "false", "nil" } })

    fails("^Is a directory$", f:kvswatcher { key = "w", handler = print })
    seen = {}
    f:kvswatcher { key = "w", isdir = true, handler = function(w, directory)
        seen[#seen + 1] = tostring(directory) .. ":" .. tostring(directory.new)
        if directory.new then w:remove() else put("w.new", 5) end
    end }
    is({ f:reactor(), seen }, { 0, { "w:nil", "w:5" } })
end

do -- msghandler
    f:subscribe("m.")
    for _, topic in ipairs { "m.one.x", "m.skipped", "m.two.x", "m.end" } do
        other:sendevent({ from = topic }, topic)
    end
    local seen = {}
    local handlers = {
        f:msghandler { pattern = "m.*.x", msgtypes = { flux.MSGTYPE_EVENT }, handler = function(handle, msg, w)
            seen[#seen + 1] = { handle == f, msg.tag, msg.data.from, msg.errnum, w.pattern }
        end },
        f:msghandler { pattern = "m.en?", msgtypes = { flux.MSGTYPE_ANY }, handler = function() f:reactor_stop() end },
        f:msghandler { pattern = "*", msgtypes = { flux.MSGTYPE_REQUEST, flux.MSGTYPE_RESPONSE }, handler = error },
    }
    fails("'msgtypes'", f:msghandler { msgtypes = flux.MSGTYPE_EVENT, handler = error })
    is(f:reactor(), 3)
    is(seen, { { true, "m.one.x", "m.one.x", 0, "m.*.x" }, { true, "m.two.x", "m.two.x", 0, "m.*.x" } })
    for _, handler in ipairs(handlers) do handler:remove() end
end

do -- sighandler
    local caught = {}
    f:sighandler { sigmask = { posix.SIGUSR1, posix.SIGINT }, handler = function(handle, w, signum)
        caught[#caught + 1] = handle == f and signum
        if #caught == 1 then posix.kill(posix.getpid().pid, posix.SIGINT) else w:remove() end
    end }
    posix.kill(posix.getpid().pid, posix.SIGUSR1)
    is({ f:reactor(), caught }, { 0, { posix.SIGUSR1, posix.SIGINT } })
    fails("Invalid argument", f:sighandler { sigmask = { posix.SIGKILL }, handler = print })

    for _, name in ipairs { "INT", "QUIT", "USR1" } do -- None is lost during os.execute.
        local seen
        f:sighandler { sigmask = { posix["SIG" .. name] }, handler = function(_, w, signum)
            seen = signum
            w:remove()
        end }
        is(os.execute("kill -" .. name .. " $PPID; exit 3"), 3 * 256)
        f:reactor("once")
        is(seen, posix["SIG" .. name])
    end

    -- A caught signal cuts no read short. The command sends it once this process is asleep.
    f:sighandler { sigmask = { posix.SIGUSR1 }, handler = function(_, w) w:remove() end }
    local await_sleep = "until grep -q '^State:.S' /proc/$PPID/status; do sleep 0.01; done; "
    is(check.output(await_sleep .. "kill -USR1 $PPID; " .. await_sleep .. "echo whole"), "whole")
    is(f:reactor(), 0)
end

do -- fdwatcher
    local reader, writer = posix.pipe()
    local text = ""
    f:fdwatcher { fd = reader, handler = function(w)
        local data = posix.read(w.fd, 2)
        text = text .. data
        if data == "" then w:remove() end
    end }
    posix.write(writer, "hello")
    posix.close(writer)
    is({ f:reactor(), text }, { 0, "hello" })
    fails("Bad file descriptor", f:fdwatcher { fd = writer, handler = print })
end

do -- statwatcher
    local sizes = {}
    f:statwatcher { path = "growing", interval = "0.01", handler = function(w, stat, previous)
        sizes[#sizes + 1] = { previous.st_size, stat.st_size, stat.st_mtime > 0 }
        if #sizes == 1 then os.execute("printf de >>" .. w.path) else w:remove() end
    end }
    os.execute("printf abc >growing")
    is({ f:reactor(), sizes }, { 0, { { 0, 3, true }, { 3, 5, true } } })
end
