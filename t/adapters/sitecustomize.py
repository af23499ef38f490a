"""joblib's suite names the back end inside the workers of loky, which must have imported it."""

import sys

if any("popen_loky" in word for word in sys.orig_argv):
    import lwj.joblib  # noqa: F401
