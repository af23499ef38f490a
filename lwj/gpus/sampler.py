"""The process through which a job shell reads its GPUs, so that a driver that hangs or crashes spares it.

For each line with a JSON list of UUIDs, it prints one with their readings.
"""

import json
import sys

from lwj.errors import LwjError
from lwj.gpus import drivers


def main() -> None:
    driver = drivers.start()
    for line in sys.stdin:
        print(json.dumps({uuid: driver.read(uuid, True) for uuid in json.loads(line)}), flush=True)


if __name__ == "__main__":
    try:
        main()
    except (LwjError, KeyError, BrokenPipeError):  # The shell goes on without figures.
        sys.exit(1)
