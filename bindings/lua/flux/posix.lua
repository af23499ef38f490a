--- The part of luaposix that wreck's scripts use: the native calls, in luaposix's shapes.
local native = require "flux.native.posix"
local support = require "flux.support"

local posix = support.merge(native, native.constants())
posix.constants = nil

--- The whole table, or only the fields that are named.
local function select_fields(fields, ...)
    local selected = { ... }
    if #selected == 0 then return fields end
    for index, name in ipairs(selected) do
        selected[index] = fields[name] or support.blame(("unknown field '%s'"):format(tostring(name)))
    end
    return unpack(selected)
end

function posix.stat(path, ...)
    local fields, problem, errno = native.stat(path)
    if not fields then return nil, problem, errno end
    return select_fields(fields, ...)
end

function posix.getpid(...)
    return select_fields(native.getpid(), ...)
end

function posix.fileno(file)
    if io.type(file) ~= "file" then support.blame("fileno: an open file expected") end
    return native.fileno(tostring(file):match("0x%x+"))
end

-- The arguments come one by one or in a table, where [0] is the program's own name.
for _, name in ipairs { "exec", "execp" } do
    posix[name] = function(path, ...)
        local words = type((...)) == "table" and ... or { ... }
        io.stdout:flush()
        return native[name](path, words[0] or path, unpack(words))
    end
end

return posix
