--- Ordered lists of host names or numbers, written with brackets: "n[1-3,5]", "[0-7]".
local support = require "flux.support"

local MAX_HOSTS = 2 ^ 20

local hostlist = {}
local wrap, names_of

--- Append to `names` what one item, such as "rack[1-2]n[01-04]", stands for. False if it is malformed.
local function expand_item(item, names)
    local prefix, ranges, suffix = item:match("^([^][]*)%[([^][]+)%](.*)$")
    if not prefix then
        names[#names + 1] = item
        return not item:find("[][]") and #names <= MAX_HOSTS
    end
    for range in (ranges .. ","):gmatch("([^,]*),") do
        local first, last = range:match("^(%d+)%-(%d+)$")
        first = first or range:match("^%d+$")
        if not first or tonumber(first) > tonumber(last or first) then return false end
        for number = tonumber(first), tonumber(last or first) do
            local digits = ("%d"):format(number)
            if not expand_item(prefix .. ("0"):rep(#first - #digits) .. digits .. suffix, names) then return false end
        end
    end
    return true
end

--- The names in any number of hostlists, strings, numbers and lists of strings, in order.
local function parse(...)
    local names = {}
    for _, source in ipairs { ... } do
        local text = type(source) == "table" and table.concat(source, ",") or tostring(source)
        -- Commas inside brackets are hidden while the text is split at the others.
        local masked = text:gsub("%b[]", function(ranges) return (ranges:gsub(",", "\1")) end)
        for item in masked:gmatch("[^,%s]+") do
            if not expand_item(item:gsub("\1", ","), names) then
                return nil, ("Invalid hostlist '%s'"):format(text)
            end
        end
    end
    return names
end

--- A name's prefix and its final digits, which are "" if it has none.
local function split(name)
    return name:match("^(.-)(%d*)$")
end

local function follows(digits, previous)
    local successor = ("%d"):format(previous + 1)
    return digits == ("0"):rep(#previous - #successor) .. successor
end

--- Neighbours that share a prefix, as a list of {prefix =, count =, {first, last}, ...}.
local function group(names)
    local groups, current = {}, nil
    for _, name in ipairs(names) do
        local prefix, digits = split(name)
        if digits == "" or #digits > 15 then -- a Lua number cannot count with more
            groups[#groups + 1], current = { prefix = name, count = 1 }, nil
        elseif not current or current.prefix ~= prefix then
            current = { prefix = prefix, count = 1, { digits } }
            groups[#groups + 1] = current
        else
            local range = current[#current]
            if follows(digits, range[#range]) then range[2] = digits else current[#current + 1] = { digits } end
            current.count = current.count + 1
        end
    end
    return groups
end

local function bracket_form(self)
    local items = {}
    for index, neighbours in ipairs(group(names_of(self))) do
        local ranges = {}
        for position, range in ipairs(neighbours) do ranges[position] = table.concat(range, "-") end
        local form = neighbours.count > 1 and "%s[%s]" or "%s%s"
        items[index] = form:format(neighbours.prefix, table.concat(ranges, ","))
    end
    return table.concat(items, ",")
end

local function precedes(left, right)
    local left_prefix, left_digits = split(left)
    local right_prefix, right_digits = split(right)
    if left_prefix ~= right_prefix then return left_prefix < right_prefix end
    local left_number, right_number = tonumber(left_digits) or -1, tonumber(right_digits) or -1
    if left_number ~= right_number then return left_number < right_number end
    return left < right
end

function hostlist.new(...)
    local names, problem = parse(...)
    if not names then return nil, problem end
    return wrap(names)
end

--- A new list of all the names, sorted, each once.
function hostlist.union(...)
    local all, problem = hostlist.new(...)
    if not all then return nil, problem end
    return all:uniq()
end

function hostlist:concat(...)
    local more, problem = parse(...)
    if not more then return nil, problem end
    local names = names_of(self)
    for _, name in ipairs(more) do names[#names + 1] = name end
    return self
end

function hostlist:sort()
    table.sort(names_of(self), precedes)
    return self
end

--- Sort, and drop repeated names.
function hostlist:uniq()
    local names, kept = names_of(self:sort()), 0
    for index = 1, #names do
        local name = names[index]
        names[index] = nil
        if name ~= names[kept] then
            kept = kept + 1
            names[kept] = name
        end
    end
    return self
end

--- The names as a table; with `transform`, its results for them, less the nils.
function hostlist.expand(source, transform)
    local names, problem = parse(source)
    if not names then return nil, problem end
    if not transform then return names end
    local results = {}
    for _, name in ipairs(names) do results[#results + 1] = transform(name) end
    return results
end

--- The position of a name, or nil.
function hostlist:find(wanted)
    for index, name in ipairs(names_of(self)) do
        if name == tostring(wanted) then return index end
    end
    return nil
end

function hostlist:next()
    return support.each(names_of(self))
end

wrap, names_of = support.class("hostlist", {
    __tostring = bracket_form,
    __len = function(self) return #names_of(self) end,
    __eq = function(left, right) return bracket_form(left) == bracket_form(right) end,
    __index = function(self, key)
        if type(key) ~= "number" then return hostlist[key] end
        local names = names_of(self)
        return names[key < 0 and #names + 1 + key or key]
    end,
})

return hostlist
