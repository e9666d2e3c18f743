"""Time every interface beside its fastest peer or a baseline. Keep the machine idle."""

import subprocess
import sys

from experiments.records import create_parser

# The module, its own options, and whether it reads a data set.
INTERFACES = {
    "The losses and the loop": ("step_speed", [], False),
    "The command line and the estimator": ("cost", [], False),
    "The same beside 0.3.0": ("release_speed", [], False),
    "Reading a file": ("reading", [], False),
    "The estimator against modssc": ("peer", ["--race"], True),
    "Encoding text": ("encoding_speed", [], True),
    "The Trainer": ("fine_tuning_step", [], False),
}

if __name__ == "__main__":
    parser = create_parser(__doc__, __file__, takes_data=False)
    parser.add_argument("--data", required=True, help="a directory with tables/ and text/")
    options = parser.parse_args()
    for title, (module, own, takes_data) in INTERFACES.items():
        print(f"\n## {title}", flush=True)
        data = ["--data", options.data] if takes_data else []
        # A process each, so that none inherits another's memory or warm caches.
        command = [sys.executable, "-m", f"benchmarks.{module}", "--results", options.results, *data, *own]
        subprocess.run(command, check=True)
