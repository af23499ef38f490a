--- Sets of CPUs, and the set that this process may run on.
local native = require "flux.native.affinity"
local support = require "flux.support"

local cpuset = {}
local wrap, members_of -- a set's private table maps each of its CPUs to true

local function of_list(cpus, problem)
    if not cpus then return nil, problem end
    local set = wrap {}
    for _, cpu in ipairs(cpus) do set:set(cpu) end
    return set
end

--- The members of a cpuset, or of a string that spells one.
local function members_of_either(set)
    local parsed, problem = cpuset.new(set)
    return members_of(parsed or support.blame(problem))
end

local function cpu_number(value)
    local cpu = tonumber(value)
    if not cpu or cpu < 0 or cpu % 1 ~= 0 then support.blame(("Invalid CPU '%s'"):format(tostring(value))) end
    return cpu
end

--- A set from a list such as "0-2,5", a mask such as "0x27", or another set; empty by default.
function cpuset.new(text)
    return of_list(native.parse(tostring(text or "")))
end

function cpuset:set(...)
    for _, cpu in ipairs { ... } do members_of(self)[cpu_number(cpu)] = true end
    return self
end

function cpuset:clr(...)
    for _, cpu in ipairs { ... } do members_of(self)[cpu_number(cpu)] = nil end
    return self
end

function cpuset:isset(cpu)
    return members_of(self)[cpu_number(cpu)] == true
end

--- The CPUs in order; with `transform`, its results for them, less the nils.
function cpuset:expand(transform)
    local cpus, results = {}, {}
    for cpu in pairs(members_of(self)) do cpus[#cpus + 1] = cpu end
    table.sort(cpus)
    if not transform then return cpus end
    for _, cpu in ipairs(cpus) do results[#results + 1] = transform(cpu) end
    return results
end

function cpuset:count()
    return #self:expand()
end

function cpuset:first()
    return self:expand()[1]
end

function cpuset:last()
    return self:expand()[self:count()]
end

--- Add the CPUs of the other sets to this one.
function cpuset:union(...)
    for _, other in ipairs { ... } do
        for cpu in pairs(members_of_either(other)) do self:set(cpu) end
    end
    return self
end

--- Keep only the CPUs that the other sets have too.
function cpuset:intersect(...)
    for _, other in ipairs { ... } do
        local allowed = members_of_either(other)
        for cpu in pairs(members_of(self)) do members_of(self)[cpu] = allowed[cpu] end
    end
    return self
end

wrap, members_of = support.class("cpuset", {
    __index = cpuset,
    __len = cpuset.count,
    __tostring = function(self) return native.spell(self:expand()) end,
    __eq = function(left, right) return tostring(left) == tostring(right) end,
})

return {
    cpuset = cpuset,
    getaffinity = function() return of_list(native.current()) end,
    setaffinity = function(set) return native.bind(tostring(set)) end,
}
