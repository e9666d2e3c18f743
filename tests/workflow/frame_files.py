"""Data frames to files and back, in the format that the suffix names."""

from pathlib import Path

import pandas as pd


def read_frame(path, **options):
    suffix = Path(path).suffix
    if suffix == ".jsonl":
        return pd.read_json(path, lines=True, **options)
    if suffix == ".xlsx":
        return pd.read_excel(path, engine="openpyxl", **options)
    return (pd.read_parquet if suffix == ".parquet" else pd.read_csv)(path, **options)


def write_frame(frame, path):
    """Returns `path`."""
    suffix = Path(path).suffix
    if suffix == ".jsonl":
        frame.to_json(path, orient="records", lines=True)
    else:
        {".xlsx": frame.to_excel, ".parquet": frame.to_parquet}.get(suffix, frame.to_csv)(path, index=False)
    return path


def edit_cells(path, **changes):
    """Each keyword is a column, with its new cells by row index."""
    frame = read_frame(path)
    for column, cells in changes.items():
        for index, value in cells.items():
            indexer = frame.at if isinstance(value, list) else frame.loc
            indexer[index, column] = value
    write_frame(frame, path)
