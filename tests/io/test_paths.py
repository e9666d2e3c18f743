from pathlib import Path

import pytest

from lisse.errors import InputError
from lisse.io.paths import check_output_paths


@pytest.fixture
def input_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("directory").mkdir()
    Path("data.csv").write_text("input")
    return tmp_path / "data.csv"


def test_check_leaves_the_directory_unchanged(input_path):
    Path("directory/old.csv").write_text("old")
    check_output_paths([Path("directory/old.csv"), Path("directory/new.csv")], [input_path])
    assert [(path.name, path.read_text()) for path in Path("directory").iterdir()] == [("old.csv", "old")]


@pytest.mark.parametrize("name", ["data.csv", "directory/../data.csv", "soft.csv", "hard.csv", "photo.jpg"])
def test_input_or_image_is_refused_under_any_name(input_path, name):
    Path("soft.csv").symlink_to(input_path)
    Path("hard.csv").hardlink_to(input_path)
    Path("photo.jpg").touch()
    with pytest.raises(InputError, match="never overwritten"):
        check_output_paths([Path(name)], [input_path])


@pytest.mark.parametrize(
    "name", ["directory", "absent/out.csv", "data.csv/out.csv", "x" * 300, "read-only.csv"]
)
def test_unwritable_output_is_refused(input_path, name):
    Path("read-only.csv").touch(0o444)
    with pytest.raises(InputError, match="cannot write"):
        check_output_paths([Path(name)], [input_path])


def test_file_that_windows_has_locked_is_refused(input_path, monkeypatch):
    def raise_sharing_violation(*_):
        raise PermissionError(13, "Permission denied")

    Path("out.csv").touch()
    monkeypatch.setattr(Path, "open", raise_sharing_violation)
    with pytest.raises(InputError, match="open in another program"):
        check_output_paths([Path("out.csv")], [input_path])


def test_two_outputs_cannot_share_a_file(input_path):
    with pytest.raises(InputError, match="two outputs"):
        check_output_paths([Path("out"), Path("directory/../out")], [input_path])
