"""Let other machines serve this queue: allocations that follow it, and hosts reached by ssh."""
