--- Assertions for the Lua tests. A failure is an error at the caller's line.
local check = {}

local function show(value)
    if type(value) == "string" then return ("%q"):format(value) end
    if type(value) == "userdata" then return "<" .. tostring(value) .. ">" end
    if type(value) ~= "table" then return tostring(value) end
    local entries = {}
    for key, item in pairs(value) do entries[#entries + 1] = show(key) .. "=" .. show(item) end
    table.sort(entries)
    return "{" .. table.concat(entries, ", ") .. "}"
end

--- Tables are compared by content.
function check.is(actual, expected)
    if show(actual) ~= show(expected) then error(("expected %s, got %s"):format(show(expected), show(actual)), 2) end
end

--- The results of a call are nil and a message that matches.
function check.fails(pattern, result, message)
    if result ~= nil or not tostring(message):match(pattern) then
        error(("expected nil and '%s', got %s and %s"):format(pattern, show(result), show(message)), 2)
    end
end

--- The function raises an error that matches, and that names a line of the calling file.
function check.raises(pattern, code)
    local ok, message = pcall(code)
    if ok or not message:match(pattern) or not message:find(debug.getinfo(2, "S").short_src .. ":", 1, true) then
        error(("expected the error '%s', got %s"):format(pattern, show(message)), 2)
    end
end

--- What a shell command prints, less the final newline.
function check.output(command)
    local pipe = io.popen(command)
    local text = pipe:read("*a"):gsub("\n$", "")
    pipe:close()
    return text
end

return check
