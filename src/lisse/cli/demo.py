"""`lisse demo`: the labeling loop on scikit-learn's bundled digits, from no labels."""

__lazy_modules__ = [
    "lisse.workflow.labeling",
    "lisse.workflow.selecting",
    "pandas",
    "sklearn.datasets",
    "sklearn.linear_model",
]

import tempfile
from pathlib import Path

import pandas as pd
from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegression

from lisse.cli.options import ReportPath, Seed
from lisse.cli.terminal import print_lines
from lisse.report.text import format_label_summary
from lisse.workflow.labeling import label_file
from lisse.workflow.selecting import select_file

_ROUND_COUNT = 2
_FIRST_ROW_NUMBER = 2  # the header is line 1


def demo(report: ReportPath = None, seed: Seed = 0) -> None:
    """Label 1,797 handwritten digits from no labels, offline: select rows, label them, predict the rest."""
    pixels, digits = load_digits(return_X_y=True, as_frame=True)
    print_lines(f"Handwritten digits: {len(digits):,} rows, with no labels.")

    with tempfile.TemporaryDirectory(prefix="lisse-demo-") as directory:
        path = Path(directory, "digits.csv")
        pixels.astype(int).to_csv(path, index=False)
        for _ in range(_ROUND_COUNT):
            print_lines("", "$ lisse select digits.csv --target digit")
            selection = select_file(path, "digit", seed=seed)
            annotations = pd.read_csv(selection.annotations)
            labeled_indices = annotations["row"].to_numpy() - _FIRST_ROW_NUMBER
            annotations["label"] = digits[labeled_indices].to_numpy()
            annotations.to_csv(selection.annotations, index=False)
            print_lines(
                f"It asks for {len(selection.query_rows)} query rows, to teach the model, "
                f"and {len(selection.audit_rows)} audit rows, to measure it.",
                "In your place, the demo fills in their labels in digits.annotations.csv.",
            )
        print_lines("", "$ lisse label digits.csv")
        summary = label_file(path, report=report, seed=seed, verbose=True)
        print_lines(*format_label_summary(summary))
        predictions = pd.read_csv(summary.output)["digit_predicted"]

    label_count, drawn = len(labeled_indices), digits.sample(len(labeled_indices), random_state=seed)
    baseline = LogisticRegression(max_iter=1000).fit(pixels.loc[drawn.index], drawn).predict(pixels)
    print_lines(
        "",
        f"True accuracy on the other rows, from {label_count} labels:",
        f"  logistic regression, random labels  {(baseline == digits).drop(drawn.index).mean():.1%}",
        f"  lisse                               {(predictions == digits).drop(labeled_indices).mean():.1%}",
        "",
        *([f"Wrote {report}"] if report else []),
        "Now label your own data, one key per row: lisse annotate data.csv",
    )
