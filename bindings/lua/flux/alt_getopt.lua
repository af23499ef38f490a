--- getopt_long, for scripts that take no job options.
local alt_getopt = {}

--- A table from each spelling ("-t", "--timeout") to its key in the result and whether it takes a value.
local function declare(letters, names)
    local options = {}
    for letter, colon in letters:gmatch("([^:])(:?)") do
        options["-" .. letter] = { key = letter, takes_value = colon == ":" }
    end
    for name, meaning in pairs(names) do
        options["--" .. name] = options["-" .. meaning]
        if type(meaning) == "number" then options["--" .. name] = { key = name, takes_value = meaning ~= 0 } end
    end
    return options
end

--- The first spelling in a word, and the text attached to it, if any.
local function split(word)
    local spelling, attached = word:match("^(%-%-[^=]*)=(.*)$")
    if spelling then return spelling, attached end
    if word:sub(1, 2) == "--" or #word == 2 then return word end
    return word:sub(1, 2), word:sub(3)
end

--- Like getopt(3), say what is wrong as well: scripts seldom look at the message.
local function refuse(words, problem, spelling)
    local message = problem:format(spelling)
    io.stderr:write(words[0] and words[0]:match("[^/]*$") .. ": " or "", message, "\n")
    return nil, message
end

--- Returns the options by letter (a string, or true) and the index of the first other word.
-- `letters` is as in "hvt:". `names` maps a long name to its letter; one without a letter maps to 1
-- if it takes a value, else to 0.
function alt_getopt.get_opts(words, letters, names)
    local options, found = declare(letters or "", names or {}), {}
    local index, word = 1, words[1]
    while word and word:match("^%-.") do
        if word == "--" then return found, index + 1 end
        local spelling, attached = split(word)
        local option, cluster = options[spelling], nil
        if not option then
            return refuse(words, "Unknown option '%s'", spelling)
        elseif option.takes_value then
            if not attached then index = index + 1 end
            found[option.key] = attached or words[index]
            if not found[option.key] then return refuse(words, "Option '%s' needs a value", spelling) end
        elseif attached and #spelling > 2 then
            return refuse(words, "Option '%s' takes no value", spelling)
        else
            found[option.key], cluster = true, attached and "-" .. attached
        end
        if not cluster then index = index + 1 end
        word = cluster or words[index]
    end
    return found, index
end

return alt_getopt
