#!/usr/bin/env lua
-- Submit a command several times, with SEED set to 1, 2, ... It takes wreckrun's job options, and one
-- of its own:
--
--     lwj lua examples/sweep.lua --seeds 3 -n 2 -g 1 -o exit-on-error python train.py
local posix = require "posix"
local wreck = require "wreck"

local w = wreck.new { prog = "sweep" }
assert(w:add_options {
    { name = "seeds", char = "s", arg = "N", usage = "number of jobs, each with its own SEED (default 1)" },
})
if not w:parse_cmdline(arg) then os.exit(1) end

local seeds = w:getopt("s") or "1"
if not seeds:match("^[1-9]%d*$") then w:die("--seeds takes a whole number of at least 1, not '%s'", seeds) end

for seed = 1, tonumber(seeds) do
    posix.setenv("SEED", seed)
    local id, problem = w:submit()
    if not id then w:die("%s", problem) end
    print(("job %d: seed %d, %d tasks, %s GPUs"):format(id, seed, w.ntasks, w.ngpus))
end
