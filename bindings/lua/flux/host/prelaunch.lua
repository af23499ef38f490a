--- The code of `wreckrun -P`, with its globals `wreck` and `lwj`.
local prelaunch = {}

local function check(result, problem)
    return result or error("pre-launch-hook: " .. problem, 0)
end

--- Returns what went wrong, or nothing.
function prelaunch.run(uri, id, code, options, argv)
    local hook, syntax_error = loadstring(code, "=pre-launch-hook")
    if not hook then return syntax_error end
    local ok, problem = pcall(function()
        local f = check(require("flux").new(uri))
        wreck = require("wreck").new { prog = "wreckrun", flux = f }
        check(wreck:add_options(options))
        check(wreck:parse_cmdline(argv))
        lwj = check(wreck:kvsdir(id))
        -- To leave the process here would leave the job reserved for ever.
        function wreck.die(_, ...) error(require("flux.support").format(...):gsub("\n$", ""), 2) end
        function os.exit() error("os.exit is not for hooks; use wreck:die", 2) end
        hook()
        check(f:kvs_commit())
    end)
    return not ok and tostring(problem) or nil
end

return prelaunch
