"""`--snapshot`: running jobs in a frozen copy of their code.

`scan` tells which files are code, `store` makes the working folder, `redirects` points the request into it,
`python_paths` does that for editable installs, and `transfer` carries it to another host.
"""
