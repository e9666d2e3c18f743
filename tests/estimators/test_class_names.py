import numpy as np
import pandas as pd
import pytest
from tiny_encoders import TOPICS, make_sentences

import lisse
from lisse.ensemble.named_fitting import estimate_name_weight
from lisse.validation.evidence import EstimateIssue

TEXTS = make_sentences(200)
NAMES = [" ".join(words) for words in TOPICS]
TRUTH = np.array(NAMES * 100, object)


@pytest.fixture
def create_model(text_encoder):
    defaults = {"classes": NAMES, "encoder": text_encoder, "steps": 5, "random_state": 0}
    return lambda **settings: lisse.VATClassifier(**defaults | settings)


def keep_labels(y, count):
    return np.where(np.arange(len(y)) < count, y, None)


def test_names_alone_give_predictions_but_no_estimate(create_model, text_encoder, tmp_path):
    model = create_model().fit(TEXTS)
    assert (model.transduction_ == TRUTH).mean() > 0.95
    trust = model.trust_
    assert (trust.estimate_issue, trust.estimate_label_count) == (EstimateIssue.NO_LABELS, 0)
    assert np.isnan(trust.accuracy.value) and not len(trust.suspect_rows) and len(trust.label_next) == 20
    model.save(tmp_path / "model")
    loaded = lisse.load(tmp_path / "model").set_params(encoder=text_encoder)
    assert loaded.classes == NAMES
    np.testing.assert_allclose(loaded.predict_proba(TEXTS), model.label_distributions_, atol=1e-5)


@pytest.mark.parametrize("label_count", [1, 2, 20])
def test_names_keep_a_weight_beside_labels_that_agree(create_model, label_count):
    model = create_model().fit(TEXTS, keep_labels(TRUTH, label_count))
    assert model.trust_.weights["names"] > 0.5
    assert sum(model.trust_.weights.values()) == pytest.approx(1)
    assert model.trust_.estimate_label_count <= label_count
    assert (model.transduction_ == TRUTH).mean() > 0.95


def test_misleading_names_change_nothing(create_model):
    y = keep_labels(TRUTH[::-1], 10)
    expected = create_model(classes=None).fit(TEXTS, y).label_distributions_
    np.testing.assert_array_equal(create_model().fit(TEXTS, y).label_distributions_, expected)


def test_audit_rows_of_one_class_measure_the_names_alone(create_model):
    texts, audit = [*TEXTS[::2], *TEXTS[1:20:2]], np.arange(110) < 30
    trust = create_model().fit(texts, np.where(audit, NAMES[0], None), audit=audit).trust_
    assert (trust.weights, trust.estimate_method, trust.estimate_label_count) == ({"names": 1}, "audit", 30)


def test_classes_are_the_union_in_the_spelling_of_y(create_model):
    y = keep_labels(np.array([NAMES[0].upper(), "other"] * 100), 10)
    assert create_model().fit(TEXTS, y).classes_.tolist() == [NAMES[0].upper(), NAMES[1], "other"]


def test_class_prior_applies_without_labels(create_model):
    plain, shifted = (create_model(class_prior=prior).fit(TEXTS) for prior in (None, [0.99, 0.01]))
    assert (shifted.label_distributions_[:, 0] > plain.label_distributions_[:, 0]).all()


def test_names_read_the_text_beside_other_columns(create_model):
    noise = np.random.default_rng(0).normal(size=200)
    frame = pd.DataFrame({"noise": noise, "text": [None, *TEXTS[1:]], "kind": np.where(noise > 0, "a", "b")})
    assert (create_model().fit(frame).transduction_ == TRUTH).mean() > 0.95


def test_select_rows_takes_names(text_encoder):
    rows = lisse.select_rows(TEXTS, count=5, classes=NAMES, encoder=text_encoder, random_state=0)
    assert len(set(rows.tolist())) == 5


@pytest.mark.parametrize(
    ("X", "y", "classes", "message"),
    [
        (np.random.default_rng(0).normal(size=(50, 2)), None, NAMES, "no column is read as text"),
        (TEXTS, None, "a,b", "must be a list of class names"),
        (TEXTS, None, ["a", "A"], "at least two classes"),
        (TEXTS, [0, 1] + [-1] * 198, NAMES, "mix text and numbers"),
        (TEXTS, [["a"], ["a", "b"]] + [None] * 198, ["a", "b"], "y holds tags"),
    ],
)
def test_invalid_arguments(create_model, X, y, classes, message):
    settings = {} if X is TEXTS else {"encoder": "auto"}
    with pytest.raises(ValueError, match=message):
        create_model(classes=classes, **settings).fit(X, y)


def test_name_weight_follows_the_likelihood_ratio():
    def estimate(name_likelihood):
        return estimate_name_weight(np.full(30, name_likelihood), np.full(30, 0.7), np.ones(30))

    assert estimate(0.6) == 0 < estimate(0.71) < estimate(0.95) < 1
