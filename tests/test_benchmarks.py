"""A benchmark's own parts decide its figures, so they are checked too."""

import numpy as np
import pandas as pd
import pytest
import torch

import lisse
from benchmarks import datasets, step_speed
from experiments.records import Records
from experiments.textbook_vat import compute_textbook_vat


def test_the_textbook_computes_what_vat_loss_does():
    torch.manual_seed(0)
    model, x = torch.nn.Linear(5, 2), torch.randn(4000, 5)
    actual = lisse.VATLoss(eps=step_speed.EPS, xi=step_speed.XI)(model, x)
    assert compute_textbook_vat(model, x, step_speed.EPS, step_speed.XI).item() == pytest.approx(
        actual.item(), rel=0.01
    )


@pytest.mark.parametrize("balanced", [True, False])
def test_labels_cover_every_class_and_avoid_the_scored_rows(balanced):
    y = np.random.default_rng(0).choice(3, 2000, p=[0.9, 0.08, 0.02])
    rows = datasets.draw_labels(datasets.Table(pd.DataFrame(), y, 1400), 30, seed=0, balanced=balanced)
    assert len(set(rows)) == 30
    assert rows.max() < 1400
    assert np.bincount(y[rows], minlength=3).min() >= (10 if balanced else 1)


def test_a_second_run_measures_only_what_is_missing(tmp_path):
    Records(tmp_path, "runs", __file__).measure(lambda seed: {"run": "first"}, seed=0)
    for seed in (0, 1):
        Records(tmp_path, "runs", __file__).measure(lambda seed: {"run": "second"}, seed=seed)
    assert [row["run"] for row in Records(tmp_path, "runs", __file__).rows()] == ["first", "second"]


def test_settings_are_chosen_by_their_error_over_all_seeds(tmp_path):
    def run(errors, name, seed, eps):
        return {"error": errors[eps][seed]}

    trials, errors = Records(tmp_path, "trials", __file__), {1: [1, 50], 2: [3, 3], 3: [4, 4]}
    assert trials.choose(run, errors, [{"eps": eps} for eps in errors], [0, 1], name="a") == {"eps": 2}
    assert len(trials.rows(name="a")) == 6
