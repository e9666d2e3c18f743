import stat
from concurrent.futures import ThreadPoolExecutor

import filelock
import pytest

from lisse.errors import InputError
from lisse.selection.annotations.file import (
    AnnotationsFile,
    LabelConflictError,
    RequestedRow,
    request_rows,
    set_label,
)
from lisse.selection.annotations.row_ids import IdScheme, Purpose, RowId, parse_row_id

SCHEME = IdScheme(0, 1, 10, "种类 - a/b")


def make_id(number, purpose=Purpose.QUERY):
    return RowId(purpose, number, 1, SCHEME)


def request(path, numbers, purpose=Purpose.QUERY, text="a"):
    rows = [RequestedRow(number, make_id(number, purpose), {"text": text}) for number in numbers]
    request_rows(path, rows, permissions_from=path.with_name("data.csv"))


def read_labels(path):
    return {a.row_id.digest: a.label for a in AnnotationsFile(path).annotations}


@pytest.fixture
def path(tmp_path):
    (tmp_path / "data.csv").touch()
    return tmp_path / "data.annotations.csv"


def test_expected_label_protects_another_writers_label(path):
    request(path, [1])
    set_label(path, make_id(1), "cat", expected="")
    set_label(path, make_id(1), "cat", expected="")  # a retry whose first reply was lost
    with pytest.raises(LabelConflictError, match="'cat'"):
        set_label(path, make_id(1), "dog", expected="")
    assert read_labels(path) == {1: "cat"}
    set_label(path, make_id(1), "dog", expected="cat")
    assert read_labels(path) == {1: "dog"}


def test_row_id_is_ascii_and_round_trips():
    row_id = RowId(Purpose.AUDIT, 2**64 - 1, 12, SCHEME)
    assert str(row_id).isascii()
    assert parse_row_id(str(row_id)) == row_id


def test_formulas_are_escaped_and_labels_come_back_as_given(path):
    labels = ["=1+1", 'a, "b"\nc', "+ve", "-1.5", "猫"]
    request(path, range(len(labels)), text="@SUM(A1)")
    for number, label in enumerate(labels):
        set_label(path, make_id(number), label)
    assert list(read_labels(path).values()) == labels
    text = path.read_text("utf-8")
    assert text.startswith("\ufeffrow,purpose,label,row_id,text\n0,query,'=1+1,")
    assert text.count(",'@SUM(A1)\n") == len(labels)
    set_label(path, make_id(0), "")
    assert read_labels(path)[0] == ""


def test_rewrite_keeps_everything_that_was_typed(path):
    lines = [
        "Reviewed by Zoé;;;;\n",
        "my notes;Label ;ROW_ID;Purpose;text\n",
        f'"a;b"; café;{make_id(1)};Query;=B2;beyond the header\n',
        "\n",
        "a remark\n",
        f" 1,50 ;;{make_id(2)};query",
    ]
    path.write_bytes("".join(lines).encode("cp1252"))
    set_label(path, make_id(2), "x;y")
    request(path, [3])
    lines[-1] = f' 1,50 ;"x;y";{make_id(2)};query;\n;;{make_id(3)};query;a\n'
    assert path.read_text("utf-8-sig") == "".join(lines)
    assert read_labels(path) == {1: "café", 2: "x;y", 3: ""}


def test_only_an_unlabeled_query_row_becomes_an_audit_row(path):
    request(path, [1, 2])
    set_label(path, make_id(2), "cat")
    request(path, [1, 2], Purpose.AUDIT)
    request(path, [1])
    set_label(path, make_id(1), "dog")
    actual = [(a.purpose, a.row_id.purpose, a.label) for a in AnnotationsFile(path).annotations]
    assert actual == [("audit", "audit", "dog"), ("query", "query", "cat")]


def test_concurrent_writers_lose_nothing(path):
    request(path, range(12))
    with ThreadPoolExecutor(6) as pool:
        futures = [pool.submit(set_label, path, make_id(n), f"class {n}") for n in range(12)]
        futures += [pool.submit(request, path, [n, n + 1]) for n in range(12, 18)]
    assert [future.exception() for future in futures] == [None] * len(futures)
    assert read_labels(path) == {n: f"class {n}" if n < 12 else "" for n in range(19)}
    assert len(AnnotationsFile(path).annotations) == 19


def test_held_lock_times_out(path, monkeypatch):
    monkeypatch.setattr("lisse.selection.annotations.file._LOCK_TIMEOUT_SECONDS", 0)
    lock = filelock.FileLock(path.with_name(f".{path.name}.lock"))
    with ThreadPoolExecutor(1) as pool, lock, pytest.raises(InputError, match="another process"):
        pool.submit(request, path, [1]).result()


def test_file_is_no_more_readable_than_the_input(path):
    path.with_name("data.csv").chmod(0o600)
    request(path, [1])
    set_label(path, make_id(1), "cat")
    assert stat.S_IMODE(path.stat().st_mode) == 0o600


def test_very_long_cell_is_truncated(path):
    request(path, [1], text="a" * 200_000)
    assert len(AnnotationsFile(path).annotations[0].cells["text"]) == 32_000


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("x,label\n1,cat\n", "lacks purpose, row_id"),
        (f"purpose,label,row_id\ncat,,{make_id(1)}\n", "line 2 has the purpose 'cat'"),
        (f"purpose,label,row_id\nquery,cat,dog,{make_id(1)}\n", "line 2 are shifted"),
        ("purpose,label,row_id,Label\n", "two columns are named 'label'"),
        (f"purpose,label,row_id\nquery,,q2{str(make_id(1))[2:]}\n", "format version 2"),
        (f'purpose,label,row_id\nquery,"cat,{make_id(1)}\nquery,,{make_id(2)}\n', "quote that is not closed"),
    ],
)
def test_invalid_file_is_refused_and_kept(path, content, message):
    path.write_text(content)
    with pytest.raises(InputError, match=f"data.annotations.csv: .*{message}"):
        request(path, [5])
    assert path.read_text() == content


def test_label_for_an_unlisted_row_is_refused(path):
    request(path, [1])
    with pytest.raises(InputError, match="no line with the row_id"):
        set_label(path, make_id(2), "cat")
