"""Runs a command, prints its seconds and peak memory as JSON, and passes on its exit status.

This is a process of its own because Linux starts a child's peak memory at that of its parent.
"""

import json
import resource
import subprocess
import sys
import time


def main() -> None:
    start = time.perf_counter()
    status = subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=False).returncode
    seconds = time.perf_counter() - start
    print(json.dumps({"seconds": seconds, "peak_mib": resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024}))
    sys.exit(status if status >= 0 else f"killed by signal {-status}")


if __name__ == "__main__":
    main()
