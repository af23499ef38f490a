--- lupa's Lua is built for plain C. This adds what it has on POSIX: io.popen, and an os.tmpname that is safe.
-- Its os.execute is replaced too, because C's would lose signals that the script handles.
local blame = require("flux.support").blame

local stdlib = {}

local children = setmetatable({}, { __mode = "k" }) -- the pid behind each of popen's open files
local file_methods = getmetatable(io.stdout)
local close = file_methods.close

local function native()
    return require "flux.native.stdlib"
end

local function close_and_wait(file)
    local pid = children[file]
    children[file] = nil
    local function after_waiting(...)
        native().wait(pid)
        return ...
    end
    return after_waiting(close(file))
end

for _, library in ipairs { io, file_methods } do
    local plain_close = library.close
    function library.close(...)
        local kind = select("#", ...) == 0 and "file" or io.type((...))
        -- Lua would raise these itself, but at this line and not at the script's.
        if kind ~= "file" then blame(kind and "attempt to use a closed file" or "close: a file expected") end
        if children[... or false] then return close_and_wait(...) end
        return plain_close(...)
    end
end

function io.popen(command, mode)
    mode = mode or "r"
    local pid, fd, errno = native().popen(command, mode)
    if not pid then return nil, command .. ": " .. fd, errno end
    -- Only by a name can Lua open a file. The "e" keeps later commands from inheriting it.
    local file, problem, open_errno = io.open("/proc/self/fd/" .. fd, mode .. "e")
    native().close(fd)
    if not file then return nil, problem, open_errno end
    children[file] = pid
    return file
end

function os.execute(command)
    if command == nil then return 1 end -- This asks whether there is a shell.
    return native().execute(command) or -1
end

function os.tmpname()
    return assert(native().tmpname())
end

--- Wait for the commands whose pipes are still open, as Lua does when a script ends.
function stdlib.close_pipes()
    for file in pairs(children) do close_and_wait(file) end
end

return stdlib
