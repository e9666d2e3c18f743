import gzip
import io
import os
import subprocess
import sys
import zipfile
from pathlib import Path

import pandas as pd
import pytest

from lisse import limits
from lisse.errors import InputError
from lisse.io.registry import resolve_output_path

CSV = b"x,label\n1.5,a\n2.5,\n"
JSONL = b'{"x":1.5,"label":"a"}\n{"x":2.5}\n'


def build_zip(members):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return file.getvalue()


def convert_table(method, **options):
    file = io.BytesIO()
    getattr(pd.read_csv(io.BytesIO(CSV)), method)(file, index=False, **options)
    return file.getvalue()


TABLES = {
    "rows.csv": CSV,
    "rows.jsonl": JSONL,
    "rows.parquet": convert_table("to_parquet"),
    "rows.xlsx": convert_table("to_excel", engine="openpyxl"),
}


@pytest.mark.parametrize("name", TABLES)
def test_zip_archive_with_one_table_gets_a_plain_output(tmp_path, rewrite, read_columns, name):
    others = {"export/": b"", f"__MACOSX/{name}": b"x", "export/.DS_Store": b"x", "README.txt": b"About"}
    path = tmp_path / f"{name}.zip"
    path.write_bytes(build_zip({f"export/{name}": TABLES[name], **others}))
    assert resolve_output_path(path, None).name == name.replace(".", ".labeled.")
    output = rewrite(path)
    assert output[:4] == TABLES[name][:4]
    assert read_columns(output)["label_predicted"] == ["a", "a"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (build_zip({"train.csv": CSV, "test.csv": CSV}), "several files: 'train.csv', 'test.csv'"),
        (build_zip({}), "archive is empty"),
        (build_zip({"rows.csv": CSV})[:-9], "damaged"),
        (b"\x89PNG\r\n", "single image"),
    ],
    ids=["several tables", "empty", "truncated", "image"],
)
def test_error_names_its_cause(read_columns, content, message):
    with pytest.raises(InputError, match=message):
        read_columns(content)


@pytest.mark.parametrize("name", ["rows.csv", "rows.parquet"])
def test_limit_applies_after_unzipping(read_columns, monkeypatch, name):
    monkeypatch.setattr(limits, "MAX_BYTES", 5000)
    with pytest.raises(limits.LimitError):
        read_columns(build_zip({name: TABLES[name] + b"3.5,\n" * 2000}))


@pytest.mark.parametrize(
    ("name", "content", "expected"),
    [
        ("data.csv", CSV, "data.labeled.csv"),
        ("data", CSV, "data.labeled"),
        ("data.xls", CSV, "data.labeled.xls"),
        ("data.jsonl.gz", gzip.compress(JSONL), "data.labeled.jsonl.gz"),
        ("data.parquet.gz", TABLES["rows.parquet"], "data.labeled.parquet"),
        ("data.v2.zip", build_zip({"rows.tsv": CSV}), "data.v2.labeled.tsv"),
    ],
    ids=range(6),
)
def test_default_output_name(tmp_path, name, content, expected):
    (tmp_path / name).write_bytes(content)
    assert resolve_output_path(tmp_path / name, None) == tmp_path / expected


@pytest.mark.parametrize(
    ("name", "suffix"),
    [("rows.csv", ".xlsx"), ("rows.csv", ".zip"), ("rows.jsonl", ".csv"), ("rows.parquet", ".gz")],
)
def test_suffix_of_another_format_is_refused(tmp_path, name, suffix):
    (tmp_path / name).write_bytes(TABLES[name])
    with pytest.raises(InputError, match=f"name it {Path(name).suffix}"):
        resolve_output_path(tmp_path / name, Path(f"out{suffix}"))


def test_output_is_gzipped_by_its_name(rewrite):
    assert gzip.decompress(rewrite(CSV, output_name="out.csv.gz")) == rewrite(gzip.compress(CSV))


@pytest.mark.skipif(os.name == "nt", reason="POSIX modes")
def test_output_is_as_private_as_the_input(tmp_path, rewrite):
    (tmp_path / "data").touch(0o600)
    rewrite(CSV, output_name="out.csv")
    assert (tmp_path / "out.csv").stat().st_mode & 0o777 == 0o600


@pytest.mark.skipif(os.name == "nt", reason="POSIX pipes")
def test_pipe_is_refused(tmp_path, open_content):
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(InputError, match="pipe"):
        open_content(tmp_path / "pipe")


def test_sheet_option_needs_a_workbook(open_content):
    with pytest.raises(InputError, match="sheet= was given"):
        open_content(CSV, sheet="data")


def test_csv_file_imports_no_workbook_or_detector_library(tmp_path):
    (tmp_path / "rows.csv").write_bytes(CSV)
    script = """if True:
        import pathlib, sys
        from lisse.io.registry import ReadOptions, open_table_file
        open_table_file(pathlib.Path("rows.csv"), ReadOptions())
        print({"openpyxl", "python_calamine", "chardet", "pyarrow.parquet"} & sys.modules.keys())
    """
    assert subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True) == "set()\n"
