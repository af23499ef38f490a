--- Expressions of a job's `id`.
local expression = {}

--- Returns its truth, or a string that says why it has none.
function expression.test(text, id)
    local chunk, problem = loadstring("local id = ...; return " .. text, "=expression")
    if not chunk then return problem end
    local ok, result = pcall(chunk, id)
    if not ok then return tostring(result) end
    return not not result
end

return expression
