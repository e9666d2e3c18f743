"""Results as lines of JSON, each with the version of the code and of the libraries that measured it."""

import argparse
import json
import shutil
import sys
from pathlib import Path

import pandas as pd
from filelock import FileLock

from experiments.environment import describe_hardware, get_library_versions
from experiments.fingerprint import compute_fingerprint, hash_text
from experiments.imports import find_dependencies
from lisse.io.atomic import write_atomically
from lisse.training.loop import default_device

METADATA_FIELDS = ["fingerprint", "libraries", "device", "hardware"]


def get_results_directory(script):
    return Path(script).parent / "results"


def create_parser(description, script, *, takes_data=True):
    """Return the parser of the shared options. `script` is the `__file__` of the caller."""
    parser = argparse.ArgumentParser(description=description)
    if takes_data:
        parser.add_argument("--data", help="a directory with the data sets; by default they are downloaded")
    parser.add_argument(
        "--results",
        type=Path,
        default=get_results_directory(script),
        help="an empty directory remeasures everything",
    )
    return parser


class Records:
    """The current records in `directory/NAME.jsonl`: those of this code, these libraries and this device.

    Args:
        script: the `__file__` of the script that measures them.
        entry_points: dotted names of code that `script` runs without importing it, as in a subprocess.
        tuned_fields: key fields that earlier results determine. A record also replaces the stale records
            that differ from it only in these, since no later run may ask for their keys.
        device: the device type, if `script` does not use the default device.
    """

    def __init__(self, directory, name, script, *, entry_points=(), tuned_fields=(), device=None):
        self.path, self._tuned_fields = directory / f"{name}.jsonl", tuned_fields
        paths, packages = find_dependencies(Path(script).resolve(), entry_points)
        self.version = {
            "fingerprint": compute_fingerprint(paths),
            "libraries": get_library_versions(packages),
            "device": device or default_device().type,
        }
        # For checkpoints and anything else that is reused between runs.
        subdirectory = f"{self.version['device']}-{hash_text(json.dumps(self.version))}"
        self.cache_directory = directory / "checkpoints" / name / subdirectory
        self._logged_messages = set()

    def rows(self, **key):
        rows = [row for row in self._read_rows() if _has_fields(row, self.version) and _has_fields(row, key)]
        for row in rows:
            if row["hardware"] != (hardware := describe_hardware(row["device"])):
                self._log_once(f"reusing results from {row['hardware']}; this run is on {hardware}.")
        return rows

    def measure(self, function, *inputs, **key):
        """The current record with this key. If there is none, `function(*inputs, **key)` measures it."""
        if reserved := key.keys() & METADATA_FIELDS:
            raise ValueError(f"key must not contain the metadata fields {sorted(reserved)}.")
        stored_key = json.loads(_serialize(key))  # a tuple is read back as a list
        if not self.rows(**stored_key):
            for row in self._read_rows():
                if self._is_replaced_by(row, stored_key):
                    self._log_once(f"remeasuring because {self._describe_change(row)}.")
            result = function(*inputs, **key)
            hardware = describe_hardware(self.version["device"])
            self._write_row(key | result | self.version | {"hardware": hardware}, stored_key)
        return self.rows(**stored_key)[0]

    def choose(self, function, data, choices, seeds, **key):
        """The settings among `choices` whose error over `seeds` is least. `data` must not be scored later."""

        def compute_total_error(choice):
            return sum(self.measure(function, data, **key, seed=seed, **choice)["error"] for seed in seeds)

        return min(choices, key=compute_total_error) if len(choices) > 1 else choices[0]

    def frame(self):
        rows = [{name: row[name] for name in row if name not in METADATA_FIELDS} for row in self.rows()]
        return pd.json_normalize(rows)

    def _read_rows(self):
        return [json.loads(line) for line in self.path.read_text().splitlines()] if self.path.exists() else []

    def _write_row(self, new_row, key):
        """Add `new_row`, and delete the stale records that it replaces and this device's stale caches."""
        parent = self.cache_directory.parent
        parent.mkdir(parents=True, exist_ok=True)
        with FileLock(parent / "records.lock"):
            if self.rows(**key):  # another process measured it meanwhile
                return
            rows = [row for row in self._read_rows() if not self._is_replaced_by(row, key)]
            # Readers take no lock, and a killed process must not leave a truncated file.
            write_atomically(self.path, "".join(f"{_serialize(row)}\n" for row in [*rows, new_row]).encode())
            for directory in set(parent.glob(f"{self.version['device']}-*")) - {self.cache_directory}:
                shutil.rmtree(directory, ignore_errors=True)

    def _is_replaced_by(self, row, key):
        fixed_key = {name: value for name, value in key.items() if name not in self._tuned_fields}
        is_same_device = row["device"] == self.version["device"]
        return is_same_device and _has_fields(row, fixed_key) and not _has_fields(row, self.version)

    def _describe_change(self, row):
        if row.get("fingerprint") != self.version["fingerprint"]:
            return "the code changed"
        old, new = row["libraries"], self.version["libraries"]
        changes = [
            f"{name} {old.get(name, 'absent')} -> {new.get(name, 'absent')}"
            for name in sorted(old | new)
            if old.get(name) != new.get(name)
        ]
        return f"library versions changed ({', '.join(changes)})"

    def _log_once(self, message):
        if message not in self._logged_messages:
            self._logged_messages.add(message)
            print(f"{self.path.name}: {message}", file=sys.stderr)


def _has_fields(row, fields):
    return fields.items() <= row.items()


def _serialize(row):
    return json.dumps(row, default=lambda value: value.tolist())


def print_table(title, frame, digits=1):
    """Print a Markdown table."""
    rows = [[frame.index.name or "", *map(str, frame.columns)], ["---"] * (frame.shape[1] + 1)]
    for name, *cells in frame.itertuples():
        rows.append(
            [str(name), *(f"{cell:.{digits}f}" if isinstance(cell, float) else str(cell) for cell in cells)]
        )
    print(f"\n{title}\n", *(f"| {' | '.join(row)} |" for row in rows), sep="\n")
