"""Start a script in two processes that talk over loopback."""

import os
import subprocess
import sys
from pathlib import Path

TESTS = Path(__file__).parents[1]
LOOPBACK = "lo0" if sys.platform == "darwin" else "lo"


def torchrun(script, *arguments, folder):
    """Returns what the script printed."""
    on_loopback = ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    environment = os.environ | {
        "OMP_NUM_THREADS": "1",
        "GLOO_SOCKET_IFNAME": LOOPBACK,
        "PYTHONPATH": os.pathsep.join([str(TESTS), str(TESTS.parent / "src")]),
    }
    launcher = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", *on_loopback]
    finished = subprocess.run(
        [*launcher, script, *arguments],
        cwd=folder,
        env=environment,
        capture_output=True,
        text=True,
        timeout=900,
    )
    assert finished.returncode == 0, finished.stderr
    return finished.stdout
