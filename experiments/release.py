"""Run a program on an earlier commit of lisse, for comparisons side by side."""

import os
import subprocess
import sys
import tarfile
from io import BytesIO
from pathlib import Path

RELEASE_0_3_0 = "d1459e0"


def export_source(commit, directory):
    """Return the `src` directory of `commit`, below `directory`. It needs a git clone."""
    command = ["git", "-C", Path(__file__).parent.parent, "archive", commit, "src"]
    with tarfile.open(fileobj=BytesIO(subprocess.check_output(command))) as archive:
        archive.extractall(Path(directory, commit), filter="data")
    return Path(directory, commit, "src")


def run_python(source_directory, *arguments):
    """Return the standard output of Python with `arguments`, where `lisse` is that of `source_directory`."""
    environment = os.environ | {"PYTHONPATH": str(source_directory)}
    return subprocess.check_output([sys.executable, *arguments], env=environment, text=True)
