"""What an event subscriber costs those who submit."""

import select
import subprocess

from measure import alternate, instance, row, run

JOBS = 100_000


@row(f"Submitting {JOBS:,} jobs, with an event subscriber", "with none", at_most=2)
def with_a_subscriber(effort):
    def submit():
        return run("lwj", "submit", "--hold", "--array", f"1-{effort.of(JOBS)}", "/bin/true")

    def watched():
        with instance(), subprocess.Popen(["lwj", "event", "sub"], stdout=subprocess.PIPE) as subscriber:
            try:
                while not select.select([subscriber.stdout], [], [], 0.05)[0]:
                    run("lwj", "event", "pub", "subscribed")
                return submit()
            finally:
                subscriber.terminate()

    def alone():
        with instance():
            return submit()

    return alternate(watched, alone, effort.of(7))
