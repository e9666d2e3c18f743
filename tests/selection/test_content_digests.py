from pathlib import Path

import pytest

from lisse.preprocessing.conventions import Conventions
from lisse.selection.annotations.content_digests import digest_cells


def digest(cells, decimal_mark=".", directory=Path()):
    return digest_cells(cells, Conventions(decimal_mark=decimal_mark), directory).tolist()


def test_digests_are_stable_across_releases(tmp_path):
    (tmp_path / "a.png").write_bytes(b"pixels")
    cells = ["", "-1.25", "2024-03-04 05:06", "Café au lait", "12a", "a.png", "missing.png"]
    assert digest(cells, directory=tmp_path) == [
        0x0,
        0x9400683D5840C298,
        0x1B2C172,
        0x7C413039FBB2248E,
        0xF66CC33674EB9C7E,
        0x6EC9C2B0EB140107,
        0xE7DC0F9504CC0E61,
    ]


@pytest.mark.parametrize(
    ("cells", "saved_cells"),
    [
        (["1.50", "007", "-0.0", "1e3", "NA"], ["1.5", "7", "0", "1000", ""]),
        (["1.5", "1.234", "1234567.5"], ["1,5", "1,234", "1.234.567,50"]),
        (["0.45", "1200", "0.12345678912345"], ["45%", "$1,200.00", "0.123456789"]),
        (["2024-01-02", "2024-01-13 09:30:15"], ["1/2/2024", "1/13/24 9:30"]),
        (["2024-01-02", "2024-01-13"], ["02.01.2024", "13.01.2024"]),
        (["true", "=A1", "two\nlines", "-1e5"], ["TRUE", "'=A1", "two\r\nlines ", "'-1e5"]),
    ],
)
def test_reformatting_keeps_the_digest(cells, saved_cells):
    assert digest(cells) == digest(saved_cells)


def test_digest_does_not_depend_on_the_other_cells():
    cells = ["3.5", "2024-01-02", "text"]
    assert digest(cells) == [digest([cell])[0] for cell in cells]


def test_close_values_have_distinct_digests():
    cells = [
        "100000000001",
        "100000000002",
        "48.8566",
        "48.8567",
        "12a",
        "12b",
        "2024-01-02",
        "2024-02-01",
        "0",
        "",
    ]
    assert len(set(digest(cells))) == len(cells)


def test_image_is_identified_by_its_content(tmp_path):
    (tmp_path / "cat").mkdir()
    for name, content in {"1.png": b"a", "cat/1.png": b"b", "cat/2.png": b"a"}.items():
        (tmp_path / name).write_bytes(content)
    first, same_name, same_content = digest(["1.png", "cat/1.png", "./cat/2.png"], directory=tmp_path)
    assert first == same_content != same_name
