"""The state folder: who owns it, the store in it, its disk, and dumps of it."""
