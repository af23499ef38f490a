--- What Lua 5.1's `lua` command does with its arguments.
local stdlib = require "flux.host.stdlib"
local support = require "flux.support"

local loadfile = support.loadfile
local MAX_TRACEBACK = 30 -- frames

local function complain(message)
    io.stderr:write("lua: " .. message .. "\n")
    return false
end

--- An error, with a traceback that leaves out the frames of the bindings.
local function describe(problem)
    if type(problem) ~= "string" and type(problem) ~= "number" then return "(error object is not a string)" end
    local lines = { problem, "stack traceback:" }
    for level = 2, MAX_TRACEBACK do
        local frame = debug.getinfo(level, "Sln")
        if not frame then break end
        if support.is_in_script(frame) then
            local where = frame.what == "main" and "main chunk"
                or frame.name and ("function '%s'"):format(frame.name)
                or ("function <%s:%d>"):format(frame.short_src, frame.linedefined)
            lines[#lines + 1] = ("\t%s:%d: in %s"):format(frame.short_src, frame.currentline, where)
        end
    end
    return #lines > 2 and table.concat(lines, "\n") or problem
end

--- Run what a loader returned, and say whether all went well.
local function run(arguments, chunk, problem)
    if not chunk then return complain(problem) end
    local ok, description = xpcall(function() return chunk(unpack(arguments)) end, describe)
    return ok or complain(description)
end

local function run_init()
    local init = os.getenv("LUA_INIT") or ""
    if init:sub(1, 1) == "@" then return run({}, loadfile(init:sub(2))) end
    return run({}, loadstring(init, "=LUA_INIT"))
end

local OPTIONS = {
    e = function(code) return run({}, loadstring(code, "=(command line)")) end,
    l = function(name) return run({}, function() require(name) end) end,
    v = function() return io.stderr:write(_VERSION, " (lwj)\n") end,
}

local LONG_OPTIONS = { execute = "-e", library = "-l", version = "-v" }

--- The options as a list of {letter, value}, and the index of the script; or nil and the bad word.
local function parse(words)
    local options, index = {}, 1
    while words[index] and words[index]:match("^%-.") do
        local word = words[index]
        index = index + 1
        if word == "--" then break end
        word = word:gsub("^%-%-([%l]+)=?", LONG_OPTIONS)
        local letter, value = word:match("^%-([el])(.*)$")
        if value == "" then value, index = words[index], index + 1 end
        if word == "-v" then letter, value = "v", true end
        if not value then return nil, word end
        options[#options + 1] = { letter = letter, value = value }
    end
    return options, index
end

local function run_script(words, position)
    arg = { [-position] = "lua" }
    for index, word in ipairs(words) do arg[index - position] = word end
    local is_stdin = arg[0] == "-" and arg[-1] ~= "--"
    return run({ unpack(words, position + 1) }, loadfile(not is_stdin and arg[0] or nil))
end

--- Returns whether all went well.
local function main(words, stdin_is_terminal)
    local options, position = parse(words)
    if not options then
        local problem = position:match("^%-[el]$") and "'%s' needs a value" or "unsupported option '%s'"
        return complain(problem:format(position) .. "; see lwj lua --help")
    end
    if not run_init() then return false end
    local reads_stdin = true
    for _, option in ipairs(options) do
        if not OPTIONS[option.letter](option.value) then return false end
        reads_stdin = reads_stdin and option.letter == "l"
    end
    if words[position] then return run_script(words, position) end
    if not reads_stdin then return true end
    if stdin_is_terminal then return complain("there is no interactive mode; give a script, or -e CODE") end
    return run({}, loadfile())
end

return {
    run = function(...)
        local succeeded = main(...)
        stdlib.close_pipes()
        return succeeded
    end,
}
