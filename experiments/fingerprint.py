"""A hash of source files that ignores comments, docstrings, formatting and the Python version."""

import ast
import hashlib
from functools import cache

from experiments.imports import is_lazy_package, parse_file


def compute_fingerprint(paths):
    """The directories of `paths` are not hashed, so a copy of the source has the same fingerprint."""
    return hash_text(" ".join(sorted(map(_hash_module, paths))))


def hash_text(text):
    return hashlib.sha256(text.encode()).hexdigest()[:16]


@cache
def _hash_module(path):
    tree = parse_file(path)
    # A new export of a lazy package changes nothing for a script that does not use it.
    body = [node for node in tree.body if not (is_lazy_package(path) and _is_export(node))]
    # A file that the module names and that lies beside it, such as a template, is part of its code.
    constants = {node.value for node in ast.walk(tree) if isinstance(node, ast.Constant)}
    resources = [file for file in sorted(path.parent.iterdir()) if file.name in constants and file.is_file()]
    contents = [file.read_bytes().replace(b"\r\n", b"\n") for file in resources]
    return hash_text(ascii([path.name, _normalize(body), contents]))


def _normalize(node):
    """Return `node` as nested lists. Unlike `ast.dump`, they are the same on every Python version."""
    if isinstance(node, list):
        return [_normalize(item) for item in node if not _is_no_op(item)]
    if isinstance(node, ast.Constant):
        return ["Constant", node.value]
    if isinstance(node, ast.JoinedStr):  # Python 3.12 pads format specifications with empty strings.
        return ["JoinedStr", [_normalize(part) for part in node.values if getattr(part, "value", None) != ""]]
    if isinstance(node, ast.AST):
        # A field that a later version adds is empty unless the source uses the new syntax.
        fields = [(name, _normalize(value)) for name, value in ast.iter_fields(node)]
        return [type(node).__name__, sorted(field for field in fields if field[1])]
    return node


def _is_no_op(node):
    is_docstring = isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
    return is_docstring or isinstance(node, ast.Pass)


def _is_export(node):
    if isinstance(node, ast.Assign):
        return ast.unparse(node.targets[0]) in ("__all__", "__lazy_modules__")
    return isinstance(node, ast.ImportFrom)
