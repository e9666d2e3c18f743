import base64
import re
from html.parser import HTMLParser
from xml.etree import ElementTree

import numpy as np
import pytest
from report.summaries import NO_ESTIMATE, make_acceptance, make_class, make_summary

from lisse.cli.options import format_flag
from lisse.errors import use_option_formatter
from lisse.report.page import render_page
from lisse.report.pictures import MapPoints, draw_accuracy_curve, get_class_colors

TEXTS = [
    "<script>alert(1)</script>",
    '"><img src=x onerror=alert(1)>',
    "$x^$",
    "{{ 7 * 7 }}",
    "好评",
    "&amp;",
]


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.texts = [], []
        self.feed(html)

    def handle_starttag(self, tag, attrs):
        self.tags.append((tag, dict(attrs)))

    def handle_data(self, data):
        self.texts.append(data)


def render_report(summary, history=None):
    values = np.arange(4.0)
    if summary.classes:
        values = np.resize([entry["name"] for entry in summary.classes], 4)
    points = MapPoints(np.arange(8.0).reshape(4, 2), values, np.arange(4) < 2)
    return render_page(summary, points, history or {"step": []}, {})


def get_text(html):
    """The visible text, with single spaces."""
    return " ".join(" ".join(Page(html.partition("</style>")[2]).texts).split())


def make_summary_with_text(text):
    """Every piece of the user's text is `text`."""
    return make_summary(
        target=text,
        classes=[make_class(text), make_class("dog")],
        confusions=[{"actual": text, "predicted": text, "count": 1, "fraction": 0.1}],
        label_next=[{"row": 1042, "predicted": text, "confidence": 0.51, "text": text, "image": text}],
        suspect_labels=[{"row": 17, "given": text, "suggested": text}],
        acceptance=make_acceptance(accepted=5),
        added_columns=[f"{text}_predicted", f"{text}_accepted"],
        label_groups=20,
        group_column=text,
        estimate_note=text,
        features=[text],
        left_out={text: "constant"},
        notes=[text],
        encoders={text: "/home/someone/encoder"},
        unreadable=[{"file": text, "reason": text}],
    )


def test_page_shows_the_result_first_and_the_method_last():
    summary = make_summary(novel_rows=[4, 9], acceptance=make_acceptance(accepted=800))
    text = get_text(render_report(summary))
    indices = [
        text.index(expected)
        for expected in (
            "The predictions are better than always answering the most frequent class.",
            "Estimated accuracy 80.0% 90% interval 70.0% to 90.0%",
            "Baseline 55.0%",
            "Expected wrong rows 228 of 1,140 90% interval 114 to 342.",
            "Accepted rows 800 of 1,140 With 90% probability, they are at least 95% right.",
            "Novel rows 2 of 1,140",
            "cat 58 1,133 90% (78% to 96%) 85% (71% to 93%) dog 2 7 - 50% (12% to 88%)",
            "dog cat 9 15%",
            "25% ≥ 0.980 >99% (91% to 100%) 50% ≥ 0.900 97% (86% to 99%) 100% any 80% (70% to 90%)",
            "1042 cat 51%",
            "17 dog cat",
            "Left out (row number or ID): id.",
            "The unlabeled rows helped: without them the estimate is 75.0%.",
            "network 75%, forest 25%.",
        )
    ]
    assert indices == sorted(indices)


def test_page_is_self_contained_and_reproducible():
    summary, history = make_summary_with_text("cat"), {"step": [0, 10], "$loss^$": [1.0, np.nan]}
    html = render_report(summary, history)
    page = Page(html)
    assert "someone" not in html
    assert "script" not in {tag for tag, _ in page.tags}
    assert [attrs["href"] for _, attrs in page.tags if "href" in attrs] == ["#reading"]
    links = [attrs["src"] for _, attrs in page.tags if "src" in attrs]
    assert [link.partition(",")[0] for link in links] == ["data:image/svg+xml;base64"] * 3
    chart, row_map, curves = (base64.b64decode(link.partition(",")[2]).decode() for link in links)
    assert all(ElementTree.fromstring(svg).tag.endswith("svg") for svg in (chart, row_map, curves))
    assert all(color in row_map and color in html for color in get_class_colors(2))
    assert render_report(summary, history) == html


@pytest.mark.parametrize(
    ("task", "expected"),
    [("classify", ["80.0", "70.0", "20.0", "55.0"]), ("regress", ["1.0", "0.8", "0.5", "100.0"])],
)
def test_bars_show_the_estimate_its_interval_and_the_baseline(task, expected):
    styles = " ".join(attrs.get("style", "") for _, attrs in Page(render_report(make_summary(task))).tags)
    assert re.findall(r"([\d.]+)%", styles) == expected


@pytest.mark.parametrize("render", [render_report, lambda summary: summary._repr_html_()])
def test_no_accuracy_is_shown_without_an_estimate(render):
    text = get_text(render(make_summary(**NO_ESTIMATE, blend={})))
    assert NO_ESTIMATE["estimate_note"] in text
    assert "cat 58 1,133 85% (71% to 93%)" in text
    # The baseline, two recalls with their intervals' level and bounds, and one row's confidence.
    assert set(re.findall(r"([\d.]+)%", text)) == {"55.0", "90", "85", "71", "93", "50", "12", "88", "51"}


@pytest.mark.parametrize("task", ["classify", "multilabel", "regress"])
def test_optional_values_may_be_absent(task):
    optional_keys = "majority_accuracy estimated_wrong_rows supervised_accuracy baseline_error confusions"
    optional_keys += " supervised_error accuracy_curve classes class_prior gain unlabeled_helped assumption"
    absent = dict.fromkeys(optional_keys.split())
    summary = make_summary(task, **absent, verdict="unknown", label_next=[], suspect_labels=[])
    for text in (get_text(render_report(summary)), get_text(summary._repr_html_()), repr(summary)):
        assert "It is unknown whether the predictions are better than always answering" in text
        assert not re.search(r"None\b(?! stands)|Baseline", text)


def test_empty_set_of_tags_has_a_name():
    summary = make_summary("multilabel", suspect_labels=[{"row": 3, "given": "a;b", "suggested": ""}])
    assert "3 a;b (no tags)" in get_text(render_report(summary))


def test_no_line_breaks_within_an_option():
    with use_option_formatter(format_flag):
        html = render_report(make_summary(class_prior="estimated"))
    assert '<span class="option">--class-prior</span> labeled' in html


def test_chart_needs_two_points():
    assert draw_accuracy_curve(make_summary().accuracy_curve[:1]) is None


@pytest.mark.parametrize("text", TEXTS)
def test_text_of_the_user_is_escaped(text):
    page, plain = (Page(render_report(make_summary_with_text(value))) for value in (text, "QQQ"))
    assert page.tags == plain.tags
    assert page.texts == [piece.replace("QQQ", text) for piece in plain.texts]


@pytest.mark.parametrize("count", [2, 20, 21, 100])
def test_every_class_has_its_own_color(count):
    assert len(set(get_class_colors(count))) == count
