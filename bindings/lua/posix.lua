--- The part of luaposix that wreck's scripts use.
return require "flux.posix"
