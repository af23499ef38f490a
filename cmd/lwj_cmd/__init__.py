"""The commands. Only this layer prints and exits."""

# `lwj compat` makes links to `lwj` with these names.
COMPAT_NAMES = ("flux", "lua")
