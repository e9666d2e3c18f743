import pickle
import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import polars as pl
import pytest
from tiny_encoders import make_image, make_sentences, save_text_encoder

import lisse
from lisse.encoders import defaults, directory
from lisse.errors import InputError

TEXTS, TOPIC = make_sentences(80), np.arange(80) % 2
Y = np.where(np.arange(80) < 12, TOPIC, -1)
NOISE = np.random.default_rng(0).normal(size=80)


def make_classifier(**settings):
    return lisse.VATClassifier(steps=10, random_state=0, **settings)


@pytest.fixture
def trained(text_encoder, tmp_path):
    return make_classifier(encoder=shutil.copytree(text_encoder, tmp_path / "encoder")).fit(TEXTS, Y)


def test_a_list_of_texts_is_classified_also_after_saving_and_pickling(trained, tmp_path):
    assert (trained.transduction_ == TOPIC).all()
    new = make_sentences(10, seed=1)
    trained.save(tmp_path / "model")
    for copy in (lisse.load(tmp_path / "model"), pickle.loads(pickle.dumps(trained))):
        np.testing.assert_allclose(copy.predict_proba(pd.Series(new)), trained.predict_proba(new))
        assert (copy.predict(new) == TOPIC[:10]).all()


def test_a_saved_model_verifies_its_encoder(trained, tmp_path):
    trained.save(tmp_path / "model")
    (tmp_path / "encoder").rename(tmp_path / "moved")
    loaded = lisse.load(tmp_path / "model")
    with pytest.raises(InputError, match=r"was not found.*encoder="):
        loaded.predict(TEXTS)
    save_text_encoder(tmp_path / "encoder", seed=1)
    with pytest.raises(InputError, match="differs from the one"):
        loaded.predict(TEXTS)
    assert (loaded.set_params(encoder=tmp_path / "moved").predict(TEXTS) == TOPIC).all()


def test_a_saved_model_downloads_only_default_encoders(trained, tmp_path, monkeypatch):
    requests = []

    def record_request(name, revision, download, verbose):
        requests.append((name, download))
        raise directory.UnavailableError("offline")

    monkeypatch.setattr(directory, "_fetch_from_hub", record_request)
    for name, revision in [("other/encoder", "a" * 40), (defaults.ENGLISH, "a" * 40), ("//host/share", None)]:
        [column] = trained.model_.preprocessor.embedded_columns
        column = replace(column, encoder=replace(column.encoder, name=name, revision=revision))
        preprocessor = replace(trained.model_.preprocessor, embedded_columns=[column])
        trained.model_, trained.encoder = replace(trained.model_, preprocessor=preprocessor), name
        trained.save(tmp_path / "model")
        loaded = lisse.load(tmp_path / "model")
        with pytest.raises(InputError, match=r"encoder=|offline"):
            loaded.predict(TEXTS)
    assert requests == [("other/encoder", False), (defaults.ENGLISH, True)]


def test_text_images_and_numbers_work_together(text_encoder, image_encoder, tmp_path):
    color = np.arange(80) // 2 % 2
    for i in range(80):
        make_image(color[i], i).save(tmp_path / f"{i}.png")
    X = pd.DataFrame(
        {"noise": NOISE, "note": TEXTS, "photo": [str(tmp_path / f"{i}.png") for i in range(80)]}
    )
    X.loc[[5, 70], "note"] = None
    before, truth = X.copy(), 10.0 * TOPIC + 20 * color
    model = lisse.VATRegressor(steps=30, random_state=0, encoder=[image_encoder, text_encoder])
    model.fit(X, np.where(X.index < 40, truth, np.nan))
    assert model.encoders_ == {"note": str(text_encoder), "photo": str(image_encoder)}
    assert np.abs(model.transduction_ - truth)[40:].mean() < 2.5
    np.testing.assert_allclose(model.predict(X.iloc[:, ::-1])[40:], model.transduction_[40:], atol=1e-3)
    pd.testing.assert_frame_equal(X, before)


def test_text_is_dropped_without_an_encoder():
    X = pd.DataFrame({"size": NOISE + 3 * TOPIC, "note": TEXTS})
    expected = make_classifier().fit(X[["size"]], Y).label_distributions_
    with pytest.warns(UserWarning, match="'note' is left out .* could not be downloaded"):
        np.testing.assert_array_equal(make_classifier().fit(X, Y).label_distributions_, expected)
    np.testing.assert_array_equal(make_classifier(encoder=None).fit(X, Y).label_distributions_, expected)
    with pytest.raises(InputError, match="could not be downloaded"):
        make_classifier(text_columns=["note"]).fit(X, Y)


@pytest.mark.parametrize("predictive_column", ["note", "size"])
def test_embedding_weight_follows_predictive_value(text_encoder, predictive_column):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(80, 30))).rename(columns=str).assign(note=TEXTS)
    truth = TOPIC
    if predictive_column == "size":
        X, truth = X[["note"]].assign(size=NOISE), 1 * (NOISE > 0)
    model = make_classifier(encoder=text_encoder).fit(X, np.where(X.index < 30, truth, -1))
    assert model.model_.preprocessor.embedded_columns[0].projector.weight == (
        4 if predictive_column == "note" else 0.25
    )
    assert (model.transduction_ == truth).mean() > 0.9


@pytest.mark.parametrize("template", ["scans/{}/{}.dcm", "https://example.org/{}/{}.jpg"])
def test_a_list_of_urls_or_paths_is_not_read_as_text(text_encoder, template):
    with pytest.raises(InputError, match="Neither is read"):
        make_classifier(encoder=text_encoder).fit([template.format(i % 2, i) for i in range(80)], Y)


def test_labels_of_blank_rows_are_not_validated(text_encoder, tmp_path):
    X = pd.DataFrame({"note": [*TEXTS, *[None] * 30]})
    model = make_classifier(encoder=text_encoder, text_columns=X.columns).fit(X, np.r_[Y, [2] * 30])
    assert np.isnan(model.trust_.recall[2])
    assert (model.transduction_[80:] == 2).all()
    model.save(tmp_path / "model")
    assert lisse.load(tmp_path / "model").text_columns == ["note"]


def test_an_unused_tokenizer_file_does_not_change_the_fingerprint(trained, tmp_path):
    (tmp_path / "encoder/sentencepiece.bpe.model").write_text("unused")
    assert (trained.predict(TEXTS) == TOPIC).all()


def test_polars_series_of_texts_equals_a_list(trained):
    model = make_classifier(encoder=trained.encoder).fit(pl.Series(TEXTS), pl.Series(Y))
    np.testing.assert_array_equal(model.label_distributions_, trained.label_distributions_)
    for texts in (pl.Series(TEXTS), pl.Series("note", TEXTS), pd.Series(TEXTS)):
        np.testing.assert_allclose(model.predict_proba(texts), trained.predict_proba(TEXTS))
