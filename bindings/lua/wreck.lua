--- The option layer: scripts that take `wreckrun`'s options, add their own, and submit or follow jobs.
local flux = require "flux"
local hostlist = require "flux.hostlist"
local native = require "flux.native.options"
local state_of = require("flux.handle").state_of
local support = require "flux.support"
local timer = require "flux.timer"

local wreck = {}

local function path_of(id)
    return "lwj." .. id
end

local function connect()
    local f, problem, _, details = flux.new()
    return f, details or problem
end

local function connect_or_raise()
    local f, problem = connect()
    return f or support.blame(problem)
end

local shared_handle

--- The state of the handle that `arguments` gives, or of one that is opened for the purpose.
local function connection_of(arguments)
    shared_handle = shared_handle or not arguments.flux and connect_or_raise()
    return state_of(arguments.flux or shared_handle)
end

-- Parsers

local parser = {
    __index = function(self, name)
        -- Parsing and --help need no instance, so none is reached, or started, before it is wanted.
        if name == "flux" then self.flux = connect_or_raise() end
        return rawget(self, name) or wreck[name]
    end,
}

function wreck.new(arguments)
    arguments = arguments or {}
    local prog = arguments.prog or arg and arg[0] and arg[0]:match("[^/]*$") or "wreck"
    return setmetatable({ prog = prog, flux = arguments.flux, _layer = native.new(), _timer = timer.new() }, parser)
end

function wreck:say(...)
    io.stderr:write(self.prog .. ": " .. support.format(...))
end

function wreck:verbose(...)
    if self:getopt("v") then self:say("%.3fs: %s", self._timer:get0(), support.format(...)) end
end

function wreck:die(...)
    local message = support.format(...):gsub("\n$", "")
    if message ~= self._refusal then self:say("%s\n", message) end
    os.exit(1)
end

function wreck:add_options(options)
    return self._layer.add(options)
end

function wreck:usage()
    io.stderr:write(("Usage: %s [OPTIONS] CMD...\n\nOptions:\n%s\n"):format(self.prog, self._layer.describe()))
end

function wreck:getopt(letter)
    return self.opts and self.opts[letter]
end

--- Bring `ntasks` and the other attributes that follow from the options up to date.
local function derive(self)
    local changed, problem = self._layer.derive(self.opts)
    if not changed then return nil, problem end
    for name, value in pairs(changed) do self[name] = value or nil end
    return true
end

function wreck:setopt(letter, value)
    if not self.opts then return nil, "the command line has not been parsed" end
    local previous = self.opts[letter]
    self.opts[letter] = value
    local ok, problem = derive(self)
    if ok then return true end
    self.opts[letter] = previous
    return nil, problem
end

--- Say why as well: wreck did, so old scripts only test the result.
local function refuse(self, problem)
    self.opts, self._refusal = nil, problem
    self:say("%s\n", problem)
    return nil, problem
end

function wreck:parse_cmdline(words)
    local opts, cmdline = self._layer.parse { unpack(words) }
    if not opts then return refuse(self, cmdline) end
    if opts.h then
        self:usage()
        os.exit(0)
    end
    if #cmdline == 0 then return refuse(self, ("no command given; usage: %s [OPTIONS] CMD..."):format(self.prog)) end
    self.opts, self.cmdline, self.optind = opts, cmdline, #words - #cmdline + 1
    local ok, problem = derive(self)
    if not ok then return refuse(self, problem) end
    return true
end

--- What one of the native layer's functions makes of the options and attributes as they are now.
local function describe_job(self, how)
    if not self.opts then return nil, self._refusal or "the command line has not been parsed" end
    local attributes = {}
    for _, name in ipairs(self._layer.attributes) do attributes[name] = self[name] end
    return self._layer[how](self.opts, attributes, self.cmdline)
end

function wreck:jobreq()
    return describe_job(self, "jobreq")
end

local function record_job(self, reserve)
    local request, problem = describe_job(self, "request")
    if not request then return nil, problem end
    if not rawget(self, "flux") then self.flux, problem = connect() end
    if problem then return nil, problem end
    local id, warnings = state_of(self.flux).jobs.submit(request, reserve)
    if not id then return nil, warnings end
    for _, warning in ipairs(warnings) do self:say("%s\n", warning) end
    return id, path_of(id)
end

function wreck:submit()
    return record_job(self, false)
end

--- Reserve the job; the event `wrexec.run.ID` runs it.
function wreck:createjob()
    return record_job(self, true)
end

function wreck.lwj_path(_, id)
    return path_of(id)
end

function wreck:kvsdir(id)
    return self.flux:kvsdir(path_of(id))
end

-- Functions of the module

function wreck.get_filtered_env()
    return native.filtered_environ()
end

function wreck.id_to_path(arguments)
    return path_of(arguments.jobid)
end

function wreck.jobids_to_kvspath(arguments)
    local paths = {}
    for index, id in ipairs(arguments.jobids) do paths[index] = path_of(id) end
    return paths
end

--- The directories of the active jobs, newest first, then of the latest ended ones, oldest first.
function wreck.joblist(arguments)
    arguments = arguments or {}
    local ids, problem = connection_of(arguments).jobs.ids(tonumber(arguments.max), arguments.active_only)
    if not ids then return nil, problem end
    return wreck.jobids_to_kvspath { jobids = ids }
end

--- The job's exit code, and a table from each message to the hostlist of the tasks that it describes.
function wreck.status(arguments)
    local code, messages = connection_of(arguments).jobs.outcome(arguments.jobid)
    if not code then return nil, messages end
    for message, tasks in pairs(messages) do messages[message] = hostlist.new(tasks) end
    return code, messages
end

--- Copy a job's output to ours while the handle's reactor runs, then call `on_completion`.
function wreck.ioattach(arguments)
    local connection = connection_of(arguments)
    local output, problem = connection.jobs.follow(arguments.jobid, arguments.labelio)
    if not output then return nil, problem end

    local source
    local attachment = { complete = function() return not source.active end }
    source = connection.reactor:add(connection.reactor:source_of(output, function(pieces, are_last)
        for _, piece in ipairs(pieces) do
            local stream, bytes = io[piece[1]], piece[2]
            stream:write(bytes)
            stream:flush()
        end
        if not are_last then return end
        connection.reactor:remove(source)
        if arguments.on_completion then arguments.on_completion(attachment) end
    end))
    return attachment
end

return wreck
