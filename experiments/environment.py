"""The library versions and the hardware that a result is measured with."""

import os
import platform
import re
from functools import cache
from importlib.metadata import packages_distributions, version
from pathlib import Path

import torch

# They download files or draw pictures and progress bars, and change no measurement.
EXCLUDED_PACKAGES = {"huggingface_hub", "matplotlib", "platformdirs", "pooch", "rich"}
# Dependencies that compute part of a result without an import in this project.
INDIRECT_PACKAGES = {"sklearn": ["numpy", "scipy"], "transformers": ["accelerate", "tokenizers"]}

_get_distributions = cache(packages_distributions)


def get_library_versions(packages):
    """Return the versions of Python, of torch, and of the installed distributions that provide `packages`."""
    indirect = {name for package in packages for name in INDIRECT_PACKAGES.get(package, [])}
    packages = (packages | indirect) - EXCLUDED_PACKAGES
    names = {name for package in packages for name in _get_distributions().get(package, [])}
    versions = {name.lower().replace("_", "-"): _get_version(name) for name in names}
    # torch's metadata may omit the build, such as "+cpu".
    versions |= {"python": ".".join(platform.python_version_tuple()[:2]), "torch": str(torch.__version__)}
    return dict(sorted(versions.items()))


@cache  # An upgrade does not change the code that a running process has imported.
def _get_version(name):
    return version(name)


def describe_hardware(device):
    if device == "cuda":
        return torch.cuda.get_device_name()
    if device == "mps":
        return torch.backends.mps.get_name()
    info = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.*)", info.read_text()) if info.exists() else None
    threads = f"{torch.get_num_threads()} of {os.cpu_count()} cores"
    return f"{model[1] if model else platform.machine()}, {threads}"
