"""`lwj timeline`. `bookings` works out who held what, and `drawing` makes the picture."""
