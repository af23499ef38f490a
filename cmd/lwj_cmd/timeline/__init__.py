"""`lwj timeline`. `allocations` works out who held what, and `drawing` makes the picture."""
