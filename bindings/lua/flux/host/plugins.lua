--- One job's plugins: their globals, their hooks, and the `wreck` that they see.
local flux = require "flux"
local kvsdir = require "flux.kvsdir"
local state_of = require("flux.handle").state_of
local support = require "flux.support"

local job, host, handle
local loaded = {} -- each plugin's file and globals, in name order
local file_of = {} -- each plugin's file, by the source that its frames show
local task = {} -- what the running hook knows of its task

local function from_zero(list)
    local shifted = {}
    for index, value in ipairs(list) do shifted[index - 1] = value end
    return shifted
end

local function line(...)
    return (support.format(...):gsub("\n$", ""))
end

local environ = setmetatable({}, {
    __index = function(_, name)
        if name == "get" then return function() return host.getenv() end end
        return host.getenv(name)
    end,
    __newindex = function(_, name, value) host.setenv(name, value ~= nil and tostring(value) or nil) end,
})

local function connected()
    handle = handle or assert(flux.new(job.uri))
    return handle
end

local function directory(path)
    return kvsdir.present(state_of(connected()).kvs, path, "dir")
end

-- These are made when asked for, so that a plugin that has no use for the broker never connects.
local lazy = {
    flux = connected,
    kvsdir = function() return directory("lwj." .. job.job) end,
    by_task = function() return task.globalid and directory(("lwj.%d.%d"):format(job.job, task.globalid)) end,
}

local function new_wreck()
    return setmetatable({
        id = job.job,
        nodeid = job.node,
        nnodes = #job.tasks_per_node,
        tasks_per_node = from_zero(job.tasks_per_node),
        argv = from_zero(job.argv),
        environ = environ,
        getopt = function(_, name) return job.options[name] or nil end,
        log_msg = function(_, ...) return host.log(line(...)) end,
        log_error = function(_, ...) return host.complain(line(...)) end,
        die = function(_, ...) return host.die(line(...)) end,
    }, {
        __index = function(_, name)
            if lazy[name] then return lazy[name]() end
            return task[name]
        end,
    })
end

--- Call plugins' code. An error ends the job, with the plugin's file and line, or else with `origin`.
local function guarded(origin, code)
    local function locate(problem)
        for level = 2, math.huge do
            local frame = debug.getinfo(level, "Sl")
            if not frame then return ("plugin %s: %s"):format(origin, tostring(problem)) end
            local file = file_of[frame.source]
            if file then
                -- Lua has put the place in front, if at all, with a long path cut short.
                local place = ("%s:%d: "):format(frame.short_src, frame.currentline)
                local text = tostring(problem)
                if text:sub(1, #place) == place then text = text:sub(#place + 1) end
                return ("plugin %s:%d: %s"):format(file, frame.currentline, text)
            end
        end
    end
    local ok, problem = xpcall(code, locate)
    if not ok then host.die(problem) end
end

local function commit(origin)
    if not handle then return end
    local ok, problem = handle:kvs_commit()
    if not ok then host.die(("plugin %s: %s"):format(origin, problem)) end
end

local plugins = {}

--- Returns the set of the names that the plugins define.
function plugins.load(facts, services)
    job, host = facts, services
    wreck = new_wreck()
    function os.exit() error("os.exit is not for plugins; use wreck:die", 2) end
    local defined = {}
    for index, file in ipairs(job.files) do
        local globals = setmetatable({}, { __index = _G })
        globals._G = globals
        local chunk, problem = support.loadfile(file)
        if not chunk then host.die("plugin " .. problem) end
        file_of["@" .. file] = file
        guarded(file, setfenv(chunk, globals))
        loaded[index] = { file = file, globals = globals }
        for name in pairs(globals) do defined[name] = true end
    end
    return defined
end

--- Run a hook of every plugin, and commit what they have written.
function plugins.run(hook, facts)
    task = facts
    if task.exit_status then
        local how, number = flux.exitstatus(task.exit_status)
        task[how == "exited" and "exitcode" or "termsig"] = number
    end
    for _, plugin in ipairs(loaded) do
        if plugin.globals[hook] then guarded(plugin.file, plugin.globals[hook]) end
        commit(plugin.file .. ": " .. hook)
    end
end

--- Serve the watchers that hooks have left on `wreck.flux`, as wreck's shell did, until `fd` is readable.
function plugins.serve_until(fd)
    local reactor = handle and state_of(handle).reactor
    if not reactor or #reactor.sources == 0 then return end
    task = {}
    local order = { fileno = function() return fd end }
    function order.fire() reactor:remove(order) end
    reactor:add(order)
    while order.active do
        local ok, problem
        guarded("watcher", function() ok, problem = reactor:run(true) end)
        if not ok then host.die("plugin watcher: " .. problem) end
        commit("watcher")
        io.stdout:flush()
    end
end

return plugins
