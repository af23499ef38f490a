--- The event loop of one handle. It waits on *sources*, and knows nothing of what they watch.
--
-- A source's `fire()` is called when the clock passes its `deadline`, its `fileno()` is readable, or its
-- `pending()` is true. Its `close()` is called when it is removed. All of these are optional.
local loop = require "flux.native.loop"

local reactor = {}
reactor.__index = reactor

function reactor.new()
    return setmetatable({ sources = {} }, reactor)
end

function reactor:add(source)
    self.sources[#self.sources + 1], source.active = source, true
    return source
end

function reactor:remove(source)
    for index, other in ipairs(self.sources) do
        if other == source then
            table.remove(self.sources, index).active = false
            return source.close and source.close()
        end
    end
end

--- A source that passes each item of a native queue to `on_item`, and stops the reactor if the queue fails.
function reactor:source_of(queue, on_item)
    local function unless_failed(first, ...)
        if first == nil then self:stop((...)) end
        return first, ...
    end
    local function pass(first, ...)
        if first then on_item(first, ...) end
    end
    return {
        fileno = function() return (unless_failed(queue.fileno())) end,
        pending = function() return (unless_failed(queue.pending())) end,
        fire = function()
            if unless_failed(queue.poll()) then pass(unless_failed(queue.take())) end
        end,
        close = queue.close,
    }
end

--- End the innermost `run`, with an error if there is a `problem`.
function reactor:stop(problem)
    self.stopped, self.problem = true, self.problem or problem
end

--- Wait until some sources are due, and return them: timers last, in the order of their deadlines.
function reactor:due()
    local waits, fds, deadline = {}, {}, math.huge
    for position, source in ipairs(self.sources) do
        local wait = { source = source, position = position, fd = source.fileno and source.fileno() }
        wait.deadline = source.pending and source.pending() and 0 or source.deadline or math.huge
        waits[position], fds[#fds + 1], deadline = wait, wait.fd, math.min(deadline, wait.deadline)
    end
    local readable, now, due = assert(loop.wait(fds, self.stopped and 0 or deadline)), loop.now(), {}
    for _, wait in ipairs(waits) do
        if readable[wait.fd] then wait.deadline = 0 end
        if wait.deadline <= now then due[#due + 1] = wait end
    end
    table.sort(due, function(left, right)
        if left.deadline == right.deadline then return left.position < right.position end
        return left.deadline < right.deadline
    end)
    for index, wait in ipairs(due) do due[index] = wait.source end
    return due
end

--- Run until stopped, or no source is left. Returns the number that are left.
function reactor:run(once)
    self.stopped, self.problem = false, nil
    while #self.sources > 0 and not self.stopped do
        for _, source in ipairs(self:due()) do
            if source.active and not self.stopped then source.fire() end
        end
        if once then break end
    end
    local problem = self.problem
    self.stopped, self.problem = false, nil
    if problem then return nil, problem end
    return #self.sources
end

return reactor
