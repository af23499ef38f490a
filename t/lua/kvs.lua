-- A handle's attributes, requests and KVS, in an instance of two ranks.
local check = require "check"
local flux = require "flux"
local is, fails, raises, output = check.is, check.fails, check.raises, check.output

local f = assert(flux.new())
is({ type(f), f.rank, f.size, f:getattr("size") }, { "userdata", 0, 2, "2" })
fails("^No such file or directory$", f:getattr("nosuch"))
is(f:rpc("attr.get", { name = "rank" }), { value = "0" })
fails("^Function not implemented$", f:rpc("no.such", {}))
fails("^No such file or directory$", flux.new("local:///nowhere"))
is(f:barrier(7, "1"), true)
is({ flux.exitstatus(3 * 256) }, { "exited", 3 })
is({ flux.exitstatus(128 + 11) }, { "killed", 11 })

-- Values keep their types and bytes, and writes wait for the commit.
local values = {
    "00", "", "a\255\0\n\"", "é", 42, -1.5, 2 ^ 53, 1e300, true, false, { 1, "2", { 3 } }, { a = { b = 1 } }, {},
}
for index, value in ipairs(values) do is(f:kvs_put("t.v" .. index, value), true) end
fails("^No such file or directory$", f:kvs_get("t.v1"))
is(f:kvs_commit(), true)
for index, value in ipairs(values) do is(f:kvs_get("t.v" .. index), value) end
is(output("kvs get t.v1 t.v5 t.v11"), '"00"\n42\n[1, "2", [3]]')
is(output("kvs get -j t.v3"), values[3])
os.execute("kvs put t.raw=not-json")
is(f:kvs_get("t.raw"), "not-json")
fails("^Is a directory$", f:kvs_get("t"))
raises("a function is not a value", function() f:kvs_put("t.f", print) end)
raises("contains itself", function() local loop = {} loop[1] = loop f:kvs_put("t.f", loop) end)
raises("bad argument", function() f:kvs_put("t.f", 0 / 0) end)
raises("bad argument", function() f:kvs_put(nil, 1) end)

f:kvs_symlink("t.link", "t.v5")
f:kvs_unlink("t.v1")
is(f:kvs_get("t.v1"), "00")
f:kvs_commit()
fails("^No such file or directory$", f:kvs_type("t.v1"))
is(f:kvs_get("t.link"), 42)
is({ f:kvs_type("t.link") }, { "symlink", "t.v5" })
is({ f:kvs_type("t.v10") }, { "file", false })
local kind, directory = f:kvs_type("t")
is({ kind, tostring(directory), directory.v5 }, { "dir", "t", 42 })

-- Directories.
local root = f:kvsdir()
is({ type(root), tostring(root) }, { "userdata", "." })
root["d7.a.b"], root["d7.x"] = "deep", 1
is(root.d7, nil)
is(root:commit(), true)
local d = f:kvsdir("d%d", 7)
is({ tostring(d), d.x, d["a.b"], d.a.b, tostring(d.a), d.missing, d["x.below"] }, { "d7", 1, "deep", "deep", "d7.a" })
d[0], d.x, d.y = "zero", nil, 2
d:unlink("a")
d:commit()
local names = {}
for name in d:keys() do names[#names + 1] = name end
is({ names, d[0] }, { { "0", "y" }, "zero" })
fails("^No such file or directory$", f:kvsdir("nowhere"))
fails("^Not a directory$", f:kvsdir("d7.y"))

is(d:watch("y", 1), 2)
local writer = io.popen("kvs put d7.y=2 && kvs put d7.y=3")
is(d:watch("y", 2), 3)
writer:close()
-- Without an old value the watch starts from the present one, so the writer goes on until it is seen.
writer = io.popen("i=4; until test -e seen || test $i = 2000; do kvs put d7.y=$i; i=$((i + 1)); done")
assert(d:watch("y") > 3)
io.open("seen", "w"):close()
writer:close()
