"""Orders down the tree to the job shells, and their reports back up."""

import lwj.messages.stdio  # noqa: F401  (Every rank unpacks them on their way, so must know them.)
