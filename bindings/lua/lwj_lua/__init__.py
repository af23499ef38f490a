"""Hosts the Lua bindings, the `.lua` files beside this package, on lupa's Lua 5.1."""
