"""The project files and third-party packages that a script can reach, found without running it."""

import ast
import sys
from functools import cache
from importlib.util import find_spec, resolve_name
from pathlib import Path

PROJECT_PACKAGES = ("benchmarks", "experiments", "reproductions", "lisse")
# These modules store and print results, so an edit to them changes no measurement.
EXCLUDED_MODULES = ("experiments.records",)


@cache  # A running process keeps the code that it imported, so it must not see later edits.
def parse_file(path):
    return ast.parse(path.read_bytes(), path)


def is_lazy_package(path):
    """Whether `path` is an `__init__.py` whose exports load on first use."""
    return (
        path.name == "__init__.py" and path.is_file() and "__lazy_modules__" in ast.unparse(parse_file(path))
    )


def find_dependencies(script, entry_points=()):
    """Return the project files that `script` reaches, itself included, and the third-party package names.

    `entry_points` are further dotted names to start from, such as those that a subprocess imports.
    """
    paths, packages, visited = {script}, set(), set()
    pending = {*entry_points, *_find_references(parse_file(script), package="")}
    while pending:
        visited.add(name := pending.pop())
        if (root := name.partition(".")[0]) not in PROJECT_PACKAGES:
            packages.add(root)
        elif not any(f"{name}.".startswith(f"{excluded}.") for excluded in EXCLUDED_MODULES):
            for path, references in _resolve_reference(name):
                paths.add(path)
                pending |= references - visited
    return paths, packages - sys.stdlib_module_names


def _resolve_reference(name):
    """Yield each file that evaluating the dotted `name` runs, with the names that the file refers to."""
    parts = name.split(".")
    location = Path(next(iter(find_spec(parts[0]).submodule_search_locations))).resolve()
    for depth in range(1, len(parts) + 1):
        module, attribute = ".".join(parts[:depth]), parts[depth] if depth < len(parts) else None
        path = location / "__init__.py" if location.is_dir() else location.with_suffix(".py")
        if is_lazy_package(path):
            exports = dict(_find_imports(parse_file(path), module))
            # Without an attribute, as in `getattr(lisse, name)`, any export may be used.
            yield path, {target for alias, target in exports.items() if attribute in (alias, None, "*")}
        elif path.is_file():
            yield path, _find_module_references(path, ".".join(parts[: depth - (not location.is_dir())]))
        if not attribute or not location.is_dir():
            return
        location /= attribute


@cache
def _find_module_references(path, package):
    return _find_references(parse_file(path), package)


def _find_references(tree, package):
    """Return the absolute dotted names that `tree` imports, or reads as attributes of an import."""
    imports = list(_find_imports(tree, package))
    # `import lisse` alone loads no export: only its uses count.
    references = {target for _, target in imports if target not in PROJECT_PACKAGES}
    for first, *attributes in _find_attribute_chains(tree):
        references |= {".".join([target, *attributes]) for alias, target in imports if alias == first}
    return references


def _find_imports(tree, package):
    """Yield the local name and the absolute target of each import, also of those inside functions."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            for alias in node.names:
                yield alias.asname, alias.name
                if not alias.asname:  # `import a.b` binds `a`
                    root = alias.name.partition(".")[0]
                    yield root, root
        elif isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), package)
            yield from ((alias.asname or alias.name, f"{module}.{alias.name}") for alias in node.names)


def _find_attribute_chains(node):
    """Yield each longest chain such as `lisse.VATLoss`, as a list of names."""
    attributes = []
    while isinstance(node, ast.Attribute):
        attributes.insert(0, node.attr)
        node = node.value
    if isinstance(node, ast.Name):
        yield [node.id, *attributes]
    for child in ast.iter_child_nodes(node):
        yield from _find_attribute_chains(child)
