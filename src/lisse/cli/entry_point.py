"""The `lisse` executable: process-wide settings that shorten its start and exit. The library sets none."""

import atexit
import gc
import sys

# Not the package `sklearn` itself, which loads shared libraries as a side effect of its imports.
_LAZY_IMPORTERS = ("lisse.", "sklearn.")


def run_cli() -> None:
    if sys.version_info >= (3, 15) and sys.get_lazy_imports_filter() is None:
        sys.set_lazy_imports_filter(_is_lazy_import)
        sys.set_lazy_imports("all")
    atexit.register(_skip_final_collection)
    from lisse.cli.main import app

    app()


def _skip_final_collection() -> None:
    """It would traverse every module, only to free what the exit frees."""
    if "triton" not in sys.modules:  # its bindings print every object that is left as a leak
        gc.freeze()


def _is_lazy_import(importer: str | None, name: str, imported_names: tuple[str, ...] | None) -> bool:
    """`lisse` itself and third-party modules keep the imports that they declare in `__lazy_modules__`."""
    declared = getattr(sys.modules.get(importer or ""), "__dict__", {}).get("__lazy_modules__", ())
    return (importer or "").startswith(_LAZY_IMPORTERS) or name in declared
