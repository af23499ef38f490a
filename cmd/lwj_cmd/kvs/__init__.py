"""Read and write the instance's key-value store.

Keys are names joined by dots; a lone dot is the root.
"""
