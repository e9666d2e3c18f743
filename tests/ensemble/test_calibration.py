import numpy as np
from scipy.special import softmax

from lisse.ensemble.calibration import Calibration
from lisse.ensemble.split import FOLD_COUNT
from lisse.ensemble.tasks import Classification, Regression


def fit_calibration(data, predictions):
    fold_predictions = {name: np.stack([values] * FOLD_COUNT) for name, values in predictions.items()}
    return Calibration.fit(data.task, data.split, fold_predictions, {})


def test_calibration_selects_the_informative_member_and_scales_its_temperature(rng, make_data):
    logits = 2 * rng.normal(size=(4000, 3))
    data = make_data(Classification(3), logits, (logits + rng.gumbel(size=logits.shape)).argmax(1))
    predictions = {"informative": softmax(2 * logits, 1), "noise": softmax(rng.normal(size=logits.shape), 1)}
    calibration = fit_calibration(data, predictions)
    assert calibration.weights["informative"] > 0.9
    assert np.abs(calibration.apply(data.task, predictions) - softmax(logits, 1)).mean() < 0.02


def test_regression_weights_are_proportional_to_precision(rng, make_data):
    y = rng.normal(size=5000)
    predictions = {str(deviation): (y + rng.normal(0, deviation, 5000))[:, None] for deviation in (1, 2)}
    weights = fit_calibration(make_data(Regression(), y[:, None], y), predictions).weights
    np.testing.assert_allclose([weights["1"], weights["2"]], [0.8, 0.2], atol=0.02)
