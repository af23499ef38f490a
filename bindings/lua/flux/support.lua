--- What the bindings' own modules share. Not for scripts.
local support = {}

local LIBRARY = debug.getinfo(1, "S").source:match("^(.*/)flux/support%.lua$")

--- Whether a frame of debug.getinfo is at a line of a script, and not in C or in the bindings.
function support.is_in_script(frame)
    return frame.currentline > 0 and frame.source:sub(1, #LIBRARY) ~= LIBRARY
end

--- Raise an error that shows the line of the script, however deep in the bindings it was found.
function support.blame(message)
    for level = 2, math.huge do
        local frame = debug.getinfo(level, "Sl")
        if not frame then error(message, 0) end
        if support.is_in_script(frame) then error(message, level) end
    end
end

--- string.format, except that a lone argument is plain text, even with a % in it.
function support.format(text, ...)
    if select("#", ...) == 0 then return tostring(text) end
    local ok, result = pcall(string.format, text, ...)
    return ok and result or support.blame(result)
end

--- As loadfile. It refuses endless input, and takes the byte order mark that some editors put first.
function support.loadfile(path)
    local file, problem = io.stdin, nil
    if path then file, problem = io.open(path, "rb") end
    if not file then return nil, "cannot open " .. problem end
    local code
    code, problem = file:read(support.MAX_SCRIPT_BYTES + 1)
    if path then file:close() end
    if problem then return nil, ("cannot read %s: %s"):format(path or "stdin", problem) end
    if code and #code > support.MAX_SCRIPT_BYTES then
        local message = "%s passes the limit of %dM; check that it is the right file"
        return nil, message:format(path or "stdin", support.MAX_SCRIPT_BYTES / 2 ^ 20)
    end
    -- Lua skips a first line that starts with #, before text or compiled code.
    code = (code or ""):gsub("^\239\187\191", ""):gsub("^#[^\n]*", ""):gsub("^\n\27", "\27")
    return loadstring(code, path and "@" .. path or "=stdin")
end

--- A class of userdata, which scripts test for and which alone can define `#` in Lua 5.1.
-- Returns the constructor, which takes the object's private table, and the accessor of that table.
function support.class(name, metamethods)
    local prototype = newproxy(true)
    local metatable = getmetatable(prototype)
    for event, handler in pairs(metamethods) do metatable[event] = handler end

    local function new(private)
        return debug.setfenv(newproxy(prototype), private)
    end
    local function private_of(object)
        if getmetatable(object) ~= metatable then
            support.blame(("%s expected, got %s (call methods with a colon)"):format(name, type(object)))
        end
        return debug.getfenv(object)
    end
    return new, private_of
end

--- An iterator over the values of a list.
function support.each(list)
    local index = 0
    return function()
        index = index + 1
        return list[index]
    end
end

--- A new table with the entries of the given ones; later ones win.
function support.merge(...)
    local merged = {}
    for _, source in ipairs { ... } do
        for key, value in pairs(source) do merged[key] = value end
    end
    return merged
end

return support
