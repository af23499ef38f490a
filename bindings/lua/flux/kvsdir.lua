--- A KVS directory that reads and writes like a table. Reads are live; writes wait for the commit.
local support = require "flux.support"

local methods = {}
local wrap, state_of

local function key_in(self, name)
    local path = state_of(self).path
    return path == "." and tostring(name) or path .. "." .. name
end

local function kvs_of(self)
    return state_of(self).kvs
end

--- The Lua value of what was found at `key`: (kind, value), or (nil, message).
local function present(kvs, key, kind, value)
    if not kind then return nil, value end
    if kind == "dir" then return wrap { kvs = kvs, path = key:match("^(..-)%.?$") or "." } end
    return value
end

function methods:commit()
    return kvs_of(self).commit()
end

function methods:unlink(name)
    return kvs_of(self).put(key_in(self, name))
end

function methods:keys()
    local kind, names = kvs_of(self).lookup(state_of(self).path)
    return support.each(kind == "dir" and names or {})
end

--- Wait until the value differs from `old`, by default the present one, and return it.
function methods:watch(name, old)
    local key = key_in(self, name)
    return present(kvs_of(self), key, kvs_of(self).await_change(key, old))
end

wrap, state_of = support.class("kvsdir", {
    __tostring = function(self) return state_of(self).path end,
    __index = function(self, name)
        if methods[name] then return methods[name] end
        local key = key_in(self, name)
        local kind, value, errno = kvs_of(self).lookup(key)
        -- An index has no room for a message, and only a missing key may pass for nil.
        if not kind and not kvs_of(self).means_absent(errno) then support.blame(key .. ": " .. value) end
        return (present(kvs_of(self), key, kind, value))
    end,
    __newindex = function(self, name, value)
        kvs_of(self).put(key_in(self, name), value)
    end,
})

return { present = present }
