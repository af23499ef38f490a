"""The runner, under the name by which a job that waited at an engine through an upgrade starts it."""

import sys

from lwj_cmd.engines.runner import main

sys.exit(main(sys.argv[1:]))
