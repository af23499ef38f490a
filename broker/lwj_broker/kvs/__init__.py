"""The key-value store: a tree of directories, values and links, with each job's record under `lwj.N`."""
