--- The userdata that `flux.new` returns. `flux.lua` gives it its methods. Not for scripts.
local reactor = require "flux.reactor"
local support = require "flux.support"

local handle = {
    methods = {},
    MSGTYPES = { MSGTYPE_REQUEST = 1, MSGTYPE_RESPONSE = 2, MSGTYPE_EVENT = 4, MSGTYPE_ANY = 15 },
}

local wrap
wrap, handle.state_of = support.class("flux handle", {
    __index = function(self, name)
        if name ~= "rank" and name ~= "size" then return handle.methods[name] end
        local state = handle.state_of(self)
        if not state[name] then
            local value, problem = self:getattr(name)
            state[name] = tonumber(value or support.blame(problem))
        end
        return state[name]
    end,
})

--- A handle's state has the parts of the native connection, its `reactor`, and `flux`, the handle itself.
function handle.new(connection)
    local state = support.merge(connection, { reactor = reactor.new() })
    state.flux = wrap(state)
    return state.flux
end

return handle
