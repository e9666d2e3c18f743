import io
from dataclasses import replace

import numpy as np
import pytest
import torch

import lisse


def result(eps=0.1, predictions=(0, 0, 1, 2), shape=(1, 5, 6)):
    """Row 0 is misclassified as it is. By default rows 1 and 3 are broken."""
    x = torch.linspace(0, 1, 4 * np.prod(shape)).view(4, *shape)
    return lisse.Robustness(
        eps=eps,
        norm="linf",
        inputs=x,
        labels=torch.ones(4).long(),
        examples=x + eps,
        clean_predictions=torch.tensor([0, 1, 1, 1]),
        predictions=torch.tensor(predictions),
    )


def test_a_curve_starts_at_the_clean_accuracy_and_runs_by_radius():
    curves = {"_a $x^$": [result(0.3, (0, 0, 0, 0)), result(0.1)], "b": result(0.2)}
    figure = lisse.draw_robustness(curves)
    points = [line.get_xydata().tolist() for line in figure.axes[0].lines]
    assert points == [[[0, 0.75], [0.1, 0.25], [0.3, 0]], [[0, 0.75], [0.2, 0.25]]]
    assert [text.get_text() for text in figure.legends[0].get_texts()] == list(curves)
    figure.savefig(io.BytesIO(), dpi=20)  # a name is text, though it looks like a broken formula


@pytest.mark.parametrize("results", [[], [result(), replace(result(), norm="l2")], {"a": result(), "b": []}])
def test_curves_that_cannot_share_a_picture_are_refused(results):
    with pytest.raises(ValueError, match="same norm"):
        lisse.draw_robustness(results)


@pytest.mark.parametrize(
    ("shape", "drawn"),
    [((1, 5, 6), (5, 6)), ((5, 6), (5, 6)), ((3, 5, 6), (5, 6, 3)), ((5, 6, 3), (5, 6, 3))],
)
def test_broken_images_are_drawn_on_one_scale(shape, drawn):
    figure = lisse.draw_examples(result(shape=shape), classes=["cat", "dog", "eel"])
    assert [axes.get_title() for axes in figure.axes] == ["row 1: dog", "row 3: dog", "", "", "cat", "eel"]
    clean, example = (figure.axes[place].images[0].get_array() for place in (0, 4))
    assert clean.shape == drawn
    assert (example > clean).all()


def test_a_tables_row_is_drawn_as_its_values():
    table = result(shape=(7,))
    clean, change, example = (
        axes.patches[0].get_data().values for axes in lisse.draw_examples(table, 1).axes
    )
    np.testing.assert_allclose(
        [clean, change, example], [table.inputs[1], [0.1] * 7, table.examples[1]], 1e-5
    )


def test_a_picture_of_no_examples_says_so():
    assert "No row was broken" in lisse.draw_examples(result(predictions=(0, 1, 1, 1))).texts[0].get_text()
