"""The state folder: who owns it, the store in it, and its disk."""
