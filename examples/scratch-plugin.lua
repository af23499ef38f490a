-- A shell plugin: each task gets a private folder in $SCRATCH, which is removed when the job completes,
-- and the job's record says which tasks were killed. To use it:
--
--     lwj setattr wrexec.lua_pattern "$PWD/examples/*-plugin.lua"
local posix = require "posix"

local root

local function quoted(word)
    return "'" .. word:gsub("'", [['\'']]) .. "'"
end

function rexecd_init()
    local template = ("%s/job-%d.XXXXXX"):format(wreck.environ.TMPDIR or "/tmp", wreck.id)
    local mktemp = io.popen("mktemp -d " .. quoted(template))
    root = mktemp:read("*l") or wreck:die("cannot make %s", template)
    mktemp:close()
end

function rexecd_task_init()
    local folder = root .. "/" .. wreck.globalid
    assert(posix.mkdir(folder))
    wreck.environ.SCRATCH = folder
end

function rexecd_task_exit()
    if wreck.termsig then wreck.by_task.killed_by = wreck.termsig end
end

function rexecd_complete()
    os.execute("rm -rf " .. quoted(root))
    wreck:log_msg("removed %s", root)
end
