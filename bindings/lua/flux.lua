--- A handle on an instance: its attributes, requests, events and KVS, and a reactor with watchers.
local handle = require "flux.handle"
local kvsdir = require "flux.kvsdir"
local native = require "flux.native.connection"
local support = require "flux.support"
local watchers = require "flux.watchers"

local flux = support.merge(handle.MSGTYPES)
local methods, state_of = handle.methods, handle.state_of

--- Connect to the instance at `uri`; by default, to the one that commands would use.
function flux.new(uri)
    local connection, problem, errno, details = native.connect(uri)
    if not connection then return nil, problem, errno, details end
    return handle.new(connection)
end

function flux.exitstatus(raw)
    local signum = raw % 128
    if signum == 0 then return "exited", math.floor(raw / 256) end
    return "killed", signum
end

function methods:getattr(name) return state_of(self).getattr(name) end
function methods:rpc(topic, request) return state_of(self).rpc(topic, request) end
function methods:barrier(name, count) return state_of(self).barrier(name, count) end

function methods:subscribe(prefix) return state_of(self).events.subscribe(prefix) end
function methods:unsubscribe(prefix) return state_of(self).events.unsubscribe(prefix) end
function methods:recv_event() return state_of(self).events.receive() end

function methods:sendevent(payload, ...)
    if type(payload) ~= "table" then return state_of(self).events.publish(support.format(payload, ...)) end
    return state_of(self).events.publish(support.format(...), payload)
end

function methods:kvs_get(key)
    local kind, value = state_of(self).kvs.lookup(key, "file")
    if not kind then return nil, value end
    return value
end

function methods:kvsdir(format, ...)
    local key = support.format(format or ".", ...)
    return kvsdir.present(state_of(self).kvs, key, state_of(self).kvs.lookup(key, "dir"))
end

function methods:kvs_type(key)
    local kind, value = state_of(self).kvs.lookup(key, nil, false)
    if not kind then return nil, value end
    return kind, kvsdir.present(state_of(self).kvs, key, kind, value)
end

function methods:kvs_put(key, value) return state_of(self).kvs.put(key, value) end
function methods:kvs_unlink(key) return state_of(self).kvs.put(key, nil) end
function methods:kvs_symlink(name, target) return state_of(self).kvs.link(name, target) end
function methods:kvs_commit() return state_of(self).kvs.commit() end

function methods:reactor(mode)
    return state_of(self).reactor:run(mode == "once")
end

function methods:reactor_stop()
    state_of(self).reactor:stop()
end

function methods:reactor_stop_error(why)
    state_of(self).reactor:stop(why or "The reactor was stopped with an error")
end

for kind in pairs(watchers.kinds) do
    methods[kind] = function(self, arguments) return watchers.start(kind, state_of(self), arguments) end
end

return flux
