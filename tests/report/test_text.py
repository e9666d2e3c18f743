import re

import pytest
from report.summaries import NO_ESTIMATE, make_acceptance, make_class, make_summary

from lisse.cli.options import format_flag
from lisse.errors import use_option_formatter
from lisse.report.text import format_label_summary


def format_text(*args, **changes):
    with use_option_formatter(format_flag):
        return "\n".join(format_label_summary(make_summary(*args, **changes)))


def test_classification_summary():
    assert format_text(notes=["Dates are read day first."]).splitlines() == [
        "The predictions are better than always answering the most frequent class.",
        "Estimated accuracy: 80.0% (90% interval 70.0% to 90.0%).",
        "  Measured on 60 labels, each hidden from the model in turn (cross-validation).",
        "  This assumes that the labeled rows are representative.",
        "Baseline: 55.0% (estimated accuracy of always answering the most frequent class).",
        "Expected wrong rows: 228 of 1,140 (90% interval 114 to 342).",
        "",
        "  class   labeled   predicted   precision           recall",
        "  cat          58       1,133    90% (78% to 96%)    85% (71% to 93%)",
        "  dog           2           7      -                 50% (12% to 88%)",
        "Precision: how often a predicted class is right. Recall: how often a true class is found.",
        "Most confused labels: 'dog' predicted as 'cat' (15% of rows).",
        "Estimated accuracy of the most confident 50%: 97% (86% to 99%).",
        "",
        "Most worth labeling next: line 1042.",
        "Labels that look wrong: line 17 ('dog', perhaps 'cat').",
        "",
        "1,200 rows: 60 labeled in 'kind', 1,140 predicted from 2 columns.",
        "Task: classify (predict classes), because of the labels.",
        "Dates are read day first.",
        "Left out (row number or ID): id.",
        "The unlabeled rows helped: without them the estimate is 75.0%.",
    ]


def test_regression_summary():
    text = format_text(
        "regress", estimate_method="audit", estimate_labels=50, assumption=None, novel_rows=[8]
    )
    assert text.splitlines()[:6] == [
        "The predictions are better than always answering the median.",
        "Estimated mean absolute error: 12.5 (90% interval 10 to 16).",
        "  Measured on 50 audit rows, drawn at random.",
        "Baseline: 1,250 (estimated error of always answering the median).",
        "Novel rows: 1 of 1,140 (unlike every labeled row, so given a wider interval).",
        "  Check line 8.",
    ]


@pytest.mark.parametrize(
    ("task", "verdict", "expected"),
    [
        ("classify", "no_better", "The predictions are no better than always answering the most frequent c"),
        ("multilabel", "better", "The predictions are better than always answering the most frequent set of"),
        ("regress", "inconclusive", "It is not certain that the predictions are better than always answer"),
    ],
)
def test_verdict_comes_first(task, verdict, expected):
    assert format_text(task, verdict=verdict).startswith(expected)


def test_no_accuracy_is_printed_without_an_estimate():
    text = format_text(**NO_ESTIMATE)
    assert text.startswith("It is unknown how good the predictions are.")
    assert text.splitlines()[1].strip() == NO_ESTIMATE["estimate_note"]
    # The baseline, and two recalls with their bounds.
    assert re.findall(r"([\d.]+)%", text) == ["55.0", "85", "71", "93", "50", "12", "88"]
    assert "wrong rows" not in text


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        (
            {"accepted": 800, "min_accuracy": 0.995},
            "800 of 1,140 (with 90% probability, they are at least 99.5% right).\n"
            "  Column 'kind_accepted_2' marks them. The guarantee rests on 150 audit rows.\n",
        ),
        (
            {"more_audit_rows": 40},
            "0 of 1,140 (none can be guaranteed to be at least 95% right).\n"
            "  Label about 40 more audit rows: run `lisse select` (in Python, `lisse.select_file`) "
            "with --count 0 --audit 40.\n",
        ),
        ({"more_audit_rows": 45, "audit_rows": 0}, "Label about 45 audit rows:"),
        ({}, "the model needs more training labels."),
    ],
)
def test_acceptance_states_the_guarantee_or_the_remedy(changes, expected):
    added_columns = ["kind_predicted_2", "kind_confidence_2", "kind_accepted_2", "kind_predicted_old"]
    assert expected in format_text(acceptance=make_acceptance(**changes), added_columns=added_columns)


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({"class_prior": "estimated"}, "--class-prior labeled turns that off."),
        ({"skipped_audit_rows": 3}, "Skipped audit rows, which count against the result: 3."),
        ({"label_groups": 20}, "that are copies or near copies count once: 60 labels form 20 groups."),
        ({"label_groups": 20, "group_column": "patient"}, "share a value of 'patient' count once"),
        ({"label_groups": 20, "estimate_labels": 20}, "Measured on 20 independent labels"),
        ({"novel_rows": list(range(1000))}, "Check lines 0, 1, 2, 3, 4 and 995 more."),
        ({"predicted": 1139}, "No prediction for 1 row with no text or image to read."),
    ],
)
def test_sentence_appears_only_where_it_applies(changes, expected):
    assert expected in format_text(**changes)
    assert expected not in format_text()


def test_many_classes_fit_one_screen_and_show_the_lowest_recall():
    classes = [make_class(f"c{index}", recall=(1 - index / 100, 0.1, 1)) for index in range(26)]
    classes[:2] = make_class("c0", recall=None), make_class("c1", recall=None)
    text = format_text(classes=classes, confusions=make_summary().confusions * 50)
    assert re.findall(r"^  (c\d+) ", text, re.MULTILINE) == ["c25", "c24", "c23", "c22", "c21"]
    assert "and 21 more with no lower recall; --report lists them all" in text
    assert text.count("predicted as") == 3
    assert len(text.splitlines()) == 25


def test_wide_characters_keep_the_columns_aligned():
    text = format_text(classes=[make_class("好评", 1, 2, None, None), make_class("a\tb", 3, 4, None, None)])
    assert (
        "  class   labeled   predicted\n  好评          1           2\n  a\\tb          3           4\n"
        in text
    )
