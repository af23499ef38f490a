--- Run first in every Lua state: makes `require` find the bindings and their native halves.
-- Returns the function that turns one of Python's guarded functions into an ordinary Lua function.
local library, open_native, machine, max_script_bytes = ...

python, package.loaded.python = nil, nil -- lupa's own; scripts have no business with it
os.setlocale("C") -- Python has changed it, and with it what %a matches

-- The default paths lack the folders in which distributions put their modules.
package.path = package.path:gsub("/usr/local/lib/lua/5%.1/%?/init%.lua",
    "%0;/usr/share/lua/5.1/?.lua;/usr/share/lua/5.1/?/init.lua")
package.cpath = package.cpath:gsub("/usr/local/lib/lua/5%.1/%?%.so",
    "%0;/usr/lib/" .. machine .. "-linux-gnu/lua/5.1/?.so;/usr/lib64/lua/5.1/?.so;/usr/lib/lua/5.1/?.so")

-- The bindings come before LUA_PATH, which on old sites still leads to Flux's own.
table.insert(package.loaders, 2, function(name)
    local native = name:match("^flux%.native%.(%l+)$")
    if native then
        return function() return open_native(native) end
    end
    return (loadfile(library .. name:gsub("%.", "/") .. ".lua"))
end)

require "flux.host.stdlib"

local support = require "flux.support"
local blame = support.blame
support.MAX_SCRIPT_BYTES = max_script_bytes

local function results(ok, ...)
    if not ok then blame(...) end
    return ...
end

return function(guarded)
    return function(...) return results(guarded(...)) end
end
