import subprocess
import sys

import numpy as np
import pytest
from tiny_encoders import make_sentences

from lisse.encoders import selection
from lisse.encoders.directory import EncoderKind, UnavailableError
from lisse.encoders.selection import AUTO, ContentColumn, select_encoders
from lisse.errors import InputError, format_option

TEXT_COLUMNS = {"review": ContentColumn(EncoderKind.TEXT, np.array(make_sentences(30), object))}


@pytest.mark.parametrize(
    ("libraries", "reason"),
    [([], "could not be downloaded"), (["no_such_library"], r"pip install '\.\[transformers\]'")],
)
def test_unavailable_encoder_is_an_error_only_for_required_columns(monkeypatch, libraries, reason):
    monkeypatch.setattr("lisse.encoders.directory._LIBRARIES", libraries)
    with pytest.raises(UnavailableError, match=reason) as error:
        select_encoders(TEXT_COLUMNS, AUTO, ["review"])
    encoders, skipped = select_encoders(TEXT_COLUMNS, AUTO, [])
    assert not encoders
    assert skipped["review"] in str(error.value)


def test_large_optional_column_is_skipped_unless_requested(monkeypatch, text_encoder):
    monkeypatch.setitem(selection.MAX_OPTIONAL_CELLS, EncoderKind.TEXT, 29)
    monkeypatch.setattr(selection, "ENGLISH", str(text_encoder))
    skipped = select_encoders(TEXT_COLUMNS, AUTO, []).skipped
    assert format_option("encoder", str(text_encoder)) in skipped["review"]
    assert not select_encoders(TEXT_COLUMNS, AUTO, ["review"]).skipped
    assert not select_encoders(TEXT_COLUMNS, text_encoder, []).skipped


def test_setting_none_skips_every_column():
    assert select_encoders(TEXT_COLUMNS, None, ["review"]) == ({}, {"review": "free text"})


def test_named_encoder_without_a_column_is_an_error(image_encoder):
    with pytest.raises(InputError, match="reads image paths, but no column has any"):
        select_encoders(TEXT_COLUMNS, image_encoder, [])


def test_paths_without_files_are_skipped_unless_the_encoder_is_named(image_encoder, tmp_path):
    columns = {"photo": ContentColumn(EncoderKind.IMAGE, np.array([None, tmp_path / "a.png"], object))}
    assert select_encoders(columns, AUTO, []).skipped["photo"].endswith("no file, such as a.png")
    with pytest.raises(InputError, match="column 'photo' holds"):
        select_encoders(columns, image_encoder, [])


def test_import_loads_neither_torch_nor_transformers():
    code = (
        "import sys; from lisse.encoders import directory, encoding, language, reference, selection; "
        "print(sorted({'torch', 'transformers'} & set(sys.modules)))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"
