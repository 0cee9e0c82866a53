"""Time whole commands, and print the results as Markdown tables."""

import compileall
import os
import statistics
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

FACEREC = Path(sys.executable).with_name("facerec")
SHARED = Path(os.environ.get("FACEREC_TEST_DATA", "../shared")).resolve()

# As in a user's shell, each program chooses its own number of threads.
ENVIRONMENT = {k: v for k, v in os.environ.items() if "THREADS" not in k}
ENVIRONMENT["FACEREC_WEIGHTS"] = str(SHARED / "weights")

# pip compiles the packages that it installs, but not an editable one.
compileall.compile_dir(Path(__file__).parents[1] / "facerec_cli", quiet=1)


class Cost(NamedTuple):
    seconds: float
    megabytes: int


def run(*command, times=1, before=lambda: None, cpu=False, **environment):
    """Return a command's median time, elapsed or on the `cpu`, and its peak memory."""
    seconds, peak = [], 0
    for _ in range(times):
        before()
        start = time.perf_counter()
        quiet = dict.fromkeys(("stdout", "stderr"), subprocess.DEVNULL)
        with subprocess.Popen(
            list(map(str, command)), env=ENVIRONMENT | environment, **quiet
        ) as process:
            _, status, usage = os.wait4(process.pid, 0)
        if status:
            raise SystemExit(f"failed: {command}")
        seconds.append(usage.ru_utime + usage.ru_stime if cpu else time.perf_counter() - start)
        peak = max(peak, usage.ru_maxrss >> 10)
    return Cost(statistics.median(seconds), peak)


def facerec(*arguments, **options):
    """Time the installed command."""
    return run(FACEREC, *arguments, **options)


def output(*command, **environment):
    """Run a command and return its standard output."""
    done = subprocess.run(command, env=ENVIRONMENT | environment, capture_output=True, check=True)
    return done.stdout.decode()


def row(*cells):
    print(f"| {' | '.join(map(str, cells))} |", flush=True)


def header(*names):
    print()
    row(*names)
    row(*["---"] * len(names))
