-- Submitting, following and listing jobs, in an instance that has had none.
local check = require "check"
local flux = require "flux"
local wreck = require "wreck"
local is, fails = check.is, check.fails

local f = assert(flux.new())

local function parsed(words)
    local w = wreck.new { prog = "test", flux = f }
    assert(w:parse_cmdline(words))
    return w
end

local function follow(id, labelio)
    local completions = 0
    local attachment = assert(wreck.ioattach {
        flux = f, jobid = id, labelio = labelio, on_completion = function() completions = completions + 1 end,
    })
    is(attachment:complete(), false)
    is({ f:reactor(), attachment:complete(), completions }, { 0, true, 1 })
end

local w = parsed { "-n2", "-g4", "sh", "-c", 'test $FLUX_TASK_RANK = 0 || { echo "$0"; echo err >&2; }', "a\255" }
is({ w:submit() }, { 1, "lwj.1" })
follow(1, true)
is({ w:lwj_path(1), tostring(w:kvsdir(1)), w:kvsdir(1).ngpus, w:kvsdir(1).state }, { "lwj.1", "lwj.1", 8, "complete" })
is({ wreck.id_to_path { jobid = 1 }, wreck.jobids_to_kvspath { jobids = { 2, 1 } } }, { "lwj.1", { "lwj.2", "lwj.1" } })

w = parsed { "-n3", "sh", "-c", "echo never" }
is({ w:createjob() }, { 2, "lwj.2" })
local record = w:kvsdir(2)
is(record.state, "reserved")
record.cmdline = { "sh", "-c", "test $FLUX_TASK_RANK = 2 && echo edited && kill -INT $$; exit 3" }
assert(record:commit())
assert(f:sendevent("wrexec.run.%d", 2))
follow(2)
local code, messages = wreck.status { flux = f, jobid = 2 }
is({ code, #messages["exited with exit code 3"] }, { 130, 2 })
is({ tostring(messages["exited with exit code 3"]), tostring(messages["exited with signal 2"]) }, { "[0-1]", "2" })
is((wreck.status { jobid = 1 }), 0)
fails("^No such file or directory$", wreck.status { flux = f, jobid = 99 })
fails("^No such file or directory$", wreck.ioattach { flux = f, jobid = 99 })

-- A job's table is also what the request job.create takes.
is(f:rpc("job.create", parsed { "-n2", "-g1", "true" }:jobreq()), { jobid = 3, kvs_path = "lwj.3", state = "reserved" })
is({ f:kvs_get("lwj.3.ngpus"), (w:createjob()) }, { 2, 4 })
is(wreck.joblist { flux = f }, { "lwj.4", "lwj.3", "lwj.1", "lwj.2" })
is(wreck.joblist { flux = f, max = 3 }, { "lwj.4", "lwj.3", "lwj.2" })
is(wreck.joblist { flux = f, max = 1 }, { "lwj.4" })
is(wreck.joblist { flux = f, active_only = true }, { "lwj.4", "lwj.3" })

-- Wreck's records spell numbers as strings, and an empty table stands for an empty list too.
local request = parsed { "-i", "none", "sleep" }:jobreq()
request.ntasks, request.ncores, request.ngpus = 2, 2, 2
request["opts.ntasks"], request["opts.gpus-per-task"], request.cmdline[2] = "2", "1", 0
record = f:kvsdir(assert(f:rpc("job.create", request)).kvs_path)
is({ record["opts.ntasks"], record["opts.gpus-per-task"], record.cmdline }, { 2, 1, { "sleep", "0" } })
record["opts.ntasks"] = "many"
fails("takes a whole number.*'many'", record:commit())

fails("99 GPUs", parsed { "-g99", "true" }:submit())
