"""SSH hosts as sources. Rank 0 runs ssh, and the link is its stdin and stdout, so no port is opened.

The worker there outlives the connection, and each new one finds it again by the host's tag.
"""
