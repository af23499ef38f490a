"""The broker as a program: how it starts, how its parts are put together, and how it ends."""
