"""`python -m lwj_cmd` is `lwj`, for a node where only the interpreter's path is known."""

from lwj_cmd.main import main

main("lwj")
