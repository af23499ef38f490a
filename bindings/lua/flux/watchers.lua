--- The watchers of a handle: each is a source in its reactor, and a userdata for the script.
local MSGTYPES = require("flux.handle").MSGTYPES
local kvsdir = require "flux.kvsdir"
local loop = require "flux.native.loop"
local posix = require "flux.native.posix"
local support = require "flux.support"

local DEFAULT_STAT_INTERVAL = 0.1 -- seconds
local NO_FILE = { st_nlink = 0, st_size = 0, st_mtime = 0 }

local wrap, state_of
local last_id = 0

local function remove(watcher)
    local state = state_of(watcher)
    state.reactor:remove(state.source)
    return true
end

wrap, state_of = support.class("watcher", {
    __index = function(self, name)
        if name == "remove" then return remove end
        return state_of(self).fields[name]
    end,
    __newindex = function(self, name, value) state_of(self).fields[name] = value end,
})

local function need(arguments, name, kind)
    if type(arguments[name]) ~= kind then return ("Mandatory argument '%s' (a %s) is missing"):format(name, kind) end
end

-- Each of these takes the handle's state, the watcher's fields, the watcher, and the function that calls
-- its handler. It returns the source, or nil and a message.
local kinds = {}

function kinds.timer(handle, fields, watcher, notify)
    local milliseconds = tonumber(fields.timeout)
    if not milliseconds then return nil, need(fields, "timeout", "number") end
    if fields.oneshot == nil then fields.oneshot = true end
    local source = { deadline = loop.now() + milliseconds / 1000 }
    function source.fire()
        source.deadline = math.max(source.deadline + milliseconds / 1000, loop.now())
        if fields.oneshot then watcher:remove() end
        notify(handle.flux, watcher)
    end
    return source
end

function kinds.fdwatcher(_, fields, watcher, notify)
    local fd = tonumber(fields.fd)
    if not fd then return nil, need(fields, "fd", "number") end
    local open, problem = loop.check(fd)
    if not open then return nil, problem end
    return { fileno = function() return fd end, fire = function() notify(watcher) end }
end

function kinds.kvswatcher(handle, fields, watcher, notify)
    if type(fields.key) ~= "string" then return nil, need(fields, "key", "string") end
    local changes, problem = handle.kvs.watch(fields.key, fields.isdir)
    if not changes then return nil, problem end
    return handle.reactor:source_of(changes, function(kind, value)
        notify(watcher, kvsdir.present(handle.kvs, fields.key, kind, value))
    end)
end

function kinds.msghandler(handle, fields, watcher, notify)
    if fields.msgtypes and type(fields.msgtypes) ~= "table" then return nil, need(fields, "msgtypes", "table") end
    local wanted = {}
    for _, msgtype in ipairs(fields.msgtypes or { MSGTYPES.MSGTYPE_ANY }) do wanted[msgtype] = true end
    -- Only events ever come to a script unasked, so a handler for the other types just waits.
    if not wanted[MSGTYPES.MSGTYPE_EVENT] and not wanted[MSGTYPES.MSGTYPE_ANY] then return {} end
    return handle.reactor:source_of(handle.events.listen(fields.pattern or "*"), function(data, tag)
        notify(handle.flux, { tag = tag, data = data, errnum = 0 }, watcher)
    end)
end

function kinds.sighandler(handle, fields, watcher, notify)
    if type(fields.sigmask) ~= "table" then return nil, need(fields, "sigmask", "table") end
    local signals, problem = loop.catch(fields.sigmask)
    if not signals then return nil, problem end
    return handle.reactor:source_of(signals, function(signum) notify(handle.flux, watcher, signum) end)
end

function kinds.statwatcher(_, fields, watcher, notify)
    if type(fields.path) ~= "string" then return nil, need(fields, "path", "string") end
    local interval = tonumber(fields.interval) or 0
    if interval <= 0 then interval = DEFAULT_STAT_INTERVAL end
    local seen = posix.stat(fields.path) or NO_FILE
    local source = { deadline = loop.now() + interval }
    function source.fire()
        local previous = seen
        seen, source.deadline = posix.stat(fields.path) or NO_FILE, loop.now() + interval
        for _, name in ipairs { "st_ino", "st_size", "st_mtime", "st_ctime", "st_ctime_nsec" } do
            if seen[name] ~= previous[name] then return notify(watcher, seen, previous) end
        end
    end
    return source
end

--- Make and start a watcher of one kind.
local function start(kind, handle, arguments)
    if type(arguments) ~= "table" then return nil, "A table of arguments is expected" end
    if type(arguments.handler) ~= "function" then return nil, need(arguments, "handler", "function") end
    last_id = last_id + 1
    local state = { reactor = handle.reactor, fields = support.merge(arguments, { id = last_id }) }
    local watcher = wrap(state)
    local function notify(...)
        if state.fields.handler(...) == -1 then handle.reactor:stop("A handler returned -1") end
    end
    local source, problem = kinds[kind](handle, state.fields, watcher, notify)
    if not source then return nil, problem end
    state.source = handle.reactor:add(source)
    return watcher
end

return { kinds = kinds, start = start }
