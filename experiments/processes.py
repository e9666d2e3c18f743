"""Wall-clock time and peak memory of a Python process, from start to exit. Linux only."""

import os
import re
import subprocess
import sys
from pathlib import Path

from experiments.timing import measure_time

SOURCE_DIRECTORY = Path(__file__).resolve().parent.parent / "src"
# Not the installed `lisse` executable, which may be missing or belong to another copy of the source.
RUN_CLI = "from lisse.cli.entry_point import run_cli; run_cli()"
# From /proc, as `ru_maxrss` starts at the parent's resident size.
_PRINT_STATUS_AT_EXIT = "import atexit; atexit.register(lambda: print(open('/proc/self/status').read()))\n"


def measure_process(code, *arguments, directory, source_directory=SOURCE_DIRECTORY):
    """Run `code` in `directory`. Return its standard output, and its seconds and peak resident memory."""
    command = [sys.executable, "-c", _PRINT_STATUS_AT_EXIT + code, *arguments]
    environment = os.environ | {"PYTHONPATH": str(source_directory), "LISSE_CACHE": "off"}
    output, seconds = measure_time(
        lambda: subprocess.check_output(command, cwd=directory, env=environment, text=True)
    )
    peak_bytes = 1024 * int(re.search(r"VmHWM:\s*(\d+)", output)[1])
    return output, {"seconds": round(seconds, 2), "peak GB": round(peak_bytes / 1e9, 2)}
