import os

import pytest

from lisse.errors import InputError
from lisse.io.image_directory import LABEL_COLUMN, PATH_COLUMN


@pytest.fixture
def create_files(tmp_path):
    def create_files(names):
        for name in names:
            (tmp_path / "photos" / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / "photos" / name).touch()
        return tmp_path / "photos"

    return create_files


@pytest.mark.parametrize(
    "labels",
    [
        {"cat/2.jpg": "cat", "cat/10.JPG": "cat", "dog/2023/a.png": "dog", "loose.webp": ""},
        {"car/a.jpg": "car", "train/old/a.jpg": "train", "Unlabeled/more/a.jpg": ""},
        {
            "test1/images/a.jpg": "",
            "train/cat/a.jpg": "cat",
            "train/dog/a.jpg": "dog",
            "val/dog/a.jpg": "dog",
        },
    ],
)
def test_subdirectories_name_the_classes(create_files, read_columns, read_notes, labels):
    hidden = [".DS_Store", "cat/Thumbs.db", "cat/._2.jpg", "__MACOSX/cat/2.jpg", ".thumbnails/a.png"]
    directory = create_files([*labels, *hidden])
    expected = {PATH_COLUMN: [f"./{name}" for name in labels], LABEL_COLUMN: list(labels.values())}
    assert read_columns(directory) == expected
    assert read_notes(directory) == ""


@pytest.mark.skipif(os.name == "nt", reason="symbolic links need a privilege")
def test_links_are_followed_except_in_cycles(create_files, read_columns, read_notes, tmp_path):
    directory = create_files(["../elsewhere/a.jpg", "cat/a.jpg", "about.parquet"])
    (directory / "dog").symlink_to(tmp_path / "elsewhere")
    (directory / "cat/up").symlink_to(directory)
    assert read_columns(directory)[LABEL_COLUMN] == ["cat", "dog"]
    assert "about.parquet" in read_notes(directory)


@pytest.mark.parametrize(
    ("names", "message"),
    [
        (["notes.txt"], "holds no images"),
        (["cat/a.jpg", "b.jpg"], "only the subdirectory 'cat' has images"),
        (
            ["train/cat/a.jpg", "train/dog/a.jpg", "docs/a.png"],
            "cannot tell if 'train' is a class like 'docs'",
        ),
    ],
)
def test_missing_or_ambiguous_classes_are_an_error(create_files, open_content, names, message):
    with pytest.raises(InputError, match=message):
        open_content(create_files(names)).check_classes()


def test_keep_classes_drops_other_labels(create_files, open_content):
    directory = open_content(create_files(["2024/a.jpg", "Cat/a.jpg"]))
    directory.keep_classes(["cat", "dog"])
    assert next(directory.read_chunks()).columns[1] == ["", "Cat"]


def test_output_has_paths_relative_to_itself(create_files, rewrite, tmp_path):
    (tmp_path / "out").mkdir()
    assert rewrite(create_files(["=cat/a.jpg", "b.jpg"]), output_name="out/labels.csv").decode() == (
        "path,label,label_predicted,label_confidence\n"
        "../photos/=cat/a.jpg,'=cat,'=cat,\n../photos/b.jpg,,'=cat,0.750\n"
    )


def test_paths_on_another_drive_are_absolute(create_files, rewrite, monkeypatch):
    def raise_drive_error(path, start):
        raise ValueError("path is on mount 'D:', start on mount 'C:'")

    directory = create_files(["cat/a.jpg"])
    with monkeypatch.context() as patch:
        patch.setattr(os.path, "relpath", raise_drive_error)
        output = rewrite(directory).decode()
    assert output.splitlines()[1] == f"{directory.resolve().as_posix()}/cat/a.jpg,cat,cat,"
