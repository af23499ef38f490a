--- A stopwatch, in seconds.
local now = require("flux.native.loop").now

local timer = {}
timer.__index = timer

function timer.new()
    local start = now()
    return setmetatable({ start = start, lap = start }, timer)
end

--- The time since the timer was made.
function timer:get0()
    return now() - self.start
end

function timer:set()
    self.lap = now()
end

--- The time since the last `set` or `get`.
function timer:get()
    local previous = self.lap
    self:set()
    return self.lap - previous
end

return timer
