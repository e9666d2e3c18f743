"""Labels in an annotations file, from the draw to the output."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from workflow.annotating import (
    ANNOTATIONS,
    fill_in_labels,
    get_audit_x,
    get_class,
    get_labels_by_x,
    make_frame,
    read_cells,
    read_training,
)
from workflow.frame_files import edit_cells, read_frame, write_frame

import lisse
from lisse.errors import InputError

every_format = pytest.mark.parametrize("suffix", ["csv", "jsonl", "parquet", "xlsx"])


def annotate(frame, path="data.csv", get_label=get_class, audit=10, **options):
    """Returns the labels by `x`."""
    lisse.select_file(write_frame(frame, path), count=0, audit=audit, **options)
    annotations = fill_in_labels(get_label)
    return dict(zip(annotations["x"].astype(float), annotations["label"], strict=True))


def has_note(result, text):
    return any(text in note for note in result.notes)


def test_file_format_is_stable_across_releases():
    Path("data.csv").write_text("row,day,text\n1.5,2024-01-31,=a\n2,,b\n2,,b\n")
    lisse.select_file("data.csv", "my kind", count=0, seed=3)
    assert ANNOTATIONS.read_text().splitlines() == [
        "row,purpose,label,row_id,row_2,day,text",
        "3,audit,,a1-be886c1acd491f52-1-3-3-7234f768-my%20kind,2,,b",
        "4,audit,,a1-be886c1acd491f52-2-3-3-7234f768-my%20kind,2,,b",
        "2,audit,,a1-6e867d74c0925191-1-3-3-7234f768-my%20kind,1.5,2024-01-31,'=a",
    ]


@every_format
@pytest.mark.parametrize("label_column", ["absent", "empty", "sparse"])
def test_output_shows_the_labels_and_a_rerun_follows_the_annotations(suffix, label_column):
    frame = make_frame()
    if label_column != "absent":
        frame["kind"] = [get_class(x) if label_column == "sparse" and x < 4 else None for x in frame["x"]]
    target = "label" if label_column == "absent" else "kind"
    expected = annotate(frame, f"data.{suffix}")
    first_x = next(iter(expected))
    if label_column == "sparse":
        expected |= {x: get_class(x) for x in frame["x"][:4]}

    def check_run(path):
        summary = lisse.label_file(path)
        output = read_frame(summary.output)
        assert list(output) == [*frame, f"{target}_predicted", f"{target}_confidence"]
        assert (summary.features, summary.labeled) == (["x", "site"], len(expected))
        labeled = output[output[f"{target}_confidence"].isna()]
        assert dict(zip(labeled["x"], labeled[f"{target}_predicted"], strict=True)) == expected
        return summary.output

    output_path = check_run(f"data.{suffix}")
    expected[first_x] = "bird"
    fill_in_labels(lambda _: "bird", slice(1))
    check_run(check_run(output_path))


@every_format
def test_numbers_are_not_rounded_in_the_output(suffix):
    expected = annotate(make_frame(), f"data.{suffix}", lambda x: repr(float(x) * 100 + 0.12345))
    summary = lisse.label_file(lisse.label_file(f"data.{suffix}").output)
    output = read_frame(summary.output).query("label_low.isna()")
    assert (summary.task, has_note(summary, "Corrections")) == ("regress", False)
    np.testing.assert_allclose(output["label_predicted"], output["x"].map(expected).astype(float), rtol=1e-14)
    assert len(output) == len(expected)


def test_tags_take_the_form_of_the_table(real_estimator):
    frame = make_frame().assign(label=[["a"], ["a", "b"], ["b"]] + [None] * 57)
    expected = annotate(frame, "data.parquet", lambda x: "b; a" if get_class(x) == "cat" else "b")
    summary = lisse.label_file("data.parquet")
    output = read_frame(summary.output).set_index("x")["label_predicted"]
    assert [list(output[x]) for x in expected] == [sorted(tags.split("; ")) for tags in expected.values()]
    assert read_training(summary.output).labels.is_labeled.sum() == 13


@pytest.mark.parametrize("get_label", [get_class, lambda x: str(float(x) * 10.1)], ids=["classes", "numbers"])
def test_output_keeps_its_labels_without_the_annotations_file(get_label):
    annotate(make_frame(), get_label=get_label)
    expected, summary = get_labels_by_x(read_training()), lisse.label_file("data.csv")
    assert lisse.predict_file(summary.model, summary.output).labeled == 10
    ANNOTATIONS.unlink()
    training = read_training(summary.output)
    assert (get_labels_by_x(training), training.audit) == (expected, None)


@pytest.mark.parametrize("get_label", [get_class, lambda x: str(float(x) * 10.1)], ids=["classes", "numbers"])
def test_output_without_a_header_is_not_read_as_features(get_label):
    make_frame().to_csv("data.csv", header=False, index=False)
    lisse.select_file("data.csv", count=0, audit=10)
    fill_in_labels(get_label, column="column 1")
    summary = lisse.label_file(lisse.label_file("data.csv").output)
    assert (summary.features, summary.labeled) == (["column 1", "column 2"], 10)
    assert read_cells(summary.output).shape[1] == 2 + len(summary.added_columns)


def test_both_files_survive_a_spreadsheet():
    days = pd.date_range("2024-01-01", periods=60)
    frame = make_frame().assign(day=days.strftime("%Y-%m-%d"), code=[f"{i % 7:03}" for i in range(60)])
    expected = annotate(frame, get_label=lambda x: get_class(x).replace("cat", "chaté"))
    saved = frame.assign(day=days.strftime("%d.%m.%Y"), code=frame["code"].astype(int), notes="seen")
    saved.sample(frac=1, random_state=0).iloc[:, ::-1].to_csv("data.csv", sep=";", decimal=",", index=False)
    annotations = read_cells().sort_values("label").assign(notes="mine", x="#####").drop(columns="site")
    annotations.to_csv(ANNOTATIONS, sep=";", encoding="cp1252", index=False)
    training = read_training()
    assert get_labels_by_x(training) == expected
    assert get_audit_x(training) == set(expected)


@pytest.mark.parametrize(
    ("separator", "labels", "expected"),
    [
        (";", ["1,234", "2,5"], [1.234, 2.5]),
        (";", ["1.234", "2,5"], [1234, 2.5]),
        (",", ["1.234", "7"], [1.234, 7]),
    ],
)
def test_number_has_the_decimal_mark_of_the_annotations_file(separator, labels, expected):
    x = annotate(make_frame(), audit=2)
    read_cells().assign(label=labels).to_csv(ANNOTATIONS, sep=separator, index=False)
    assert get_labels_by_x(read_training(task="regress")) == dict(zip(x, expected, strict=True))


def test_word_for_a_missing_number_is_no_label():
    annotate(make_frame().assign(label="unknown"), get_label=lambda x: x, task="regress")
    fill_in_labels(lambda _: "-", [0])
    summary = lisse.label_file(lisse.label_file("data.csv", task="regress").output, task="regress")
    assert summary.labeled == 9
    assert has_note(summary, "1 skipped audit row")


def test_class_is_spelled_as_in_the_table():
    annotate(
        make_frame().assign(label=["Cat", "Dog"] + [None] * 58), get_label=lambda x: get_class(x).upper()
    )
    assert set(read_frame(lisse.label_file("data.csv").output)["label_predicted"]) == {"Cat", "Dog"}


def test_added_rows_are_owed_until_they_are_drawn_and_labeled():
    drawn = set(annotate(make_frame()))
    write_frame(make_frame(180), "data.csv")
    training = read_training()
    owed = get_audit_x(training) - drawn
    assert len(owed) > 5 and min(owed) > 60
    assert has_note(training, f"The audit lacks {len(owed)} rows")

    assert has_note(lisse.select_file("data.csv", count=0, audit=2), f"still lacks {len(owed) - 2} rows")
    lisse.select_file("data.csv", count=0, audit=len(owed) - 2)
    fill_in_labels()
    training = read_training()
    assert get_audit_x(training) == set(get_labels_by_x(training)) == drawn | owed
    # The sample is the one that a first draw from the longer table gives.
    ANNOTATIONS.unlink()
    assert set(annotate(make_frame(180), audit=len(drawn | owed))) == drawn | owed


def test_skipped_and_deleted_rows_stay_in_the_sample_and_pending_ones_do_not():
    x = list(annotate(make_frame()))
    fill_in_labels(lambda _: "", [1, 8, 9]).drop(index=3).to_csv(ANNOTATIONS, index=False)
    training = read_training()
    assert get_audit_x(training) == set(x[:8])
    assert set(get_labels_by_x(training)) == set(x[:8]) - {x[1], x[3]}
    for text in ("1 skipped audit row (line 3)", "lacks 1 row", "2 more audit rows"):
        assert has_note(training, text)


def test_audit_row_may_be_labeled_in_the_table():
    expected = annotate(make_frame())
    fill_in_labels(lambda _: "", slice(5, None))
    write_frame(make_frame().assign(kind=lambda frame: frame["x"].map(expected)), "data.csv")
    training = read_training(target="kind")
    assert get_audit_x(training) == set(get_labels_by_x(training)) == set(expected)


def test_purpose_that_was_changed_by_hand_does_not_change_the_sample():
    expected = annotate(make_frame())
    other_x = next(x for x in make_frame()["x"] if x % 3 > 1 and x not in expected)
    annotations = read_cells()
    annotations.loc[0, "purpose"] = "query"
    annotations.loc[10] = ["", "audit", "bird", "", str(other_x), "south"]
    annotations.to_csv(ANNOTATIONS, index=False)
    training = read_training()
    assert get_audit_x(training) == set(expected)
    assert get_labels_by_x(training) == expected | {other_x: "bird"}
    assert training.table.columns["x"].values[training.queried].tolist() == [other_x]
    assert has_note(training, "line 12: not part of lisse's random draw")
    assert has_note(training, "line 2: drawn at random")


def test_deleting_a_column_keeps_the_labels_and_starts_a_new_audit():
    expected = annotate(make_frame().assign(extra="a"))
    write_frame(make_frame(), "data.csv")
    training = read_training()
    assert (get_labels_by_x(training), training.audit) == (expected, None)
    labels = annotate(make_frame(), audit=5)
    assert get_audit_x(read_training()) == labels.keys() - expected.keys() != set()


def test_edited_row_is_reported_and_its_label_is_not_used():
    expected = annotate(make_frame())
    expected.pop(x := next(iter(expected)))
    edit_cells("data.csv", site={int(x): "east"})
    training = read_training()
    assert get_labels_by_x(training) == expected
    assert has_note(training, "line 2: no row has these cells")


def test_changed_column_is_an_error_whose_remedy_works():
    expected = annotate(make_frame())
    write_frame(make_frame().assign(site="west"), "data.csv")
    with pytest.raises(InputError, match=r"no line of .* matches a row here.*delete that column"):
        read_training()
    read_cells().drop(columns="site").to_csv(ANNOTATIONS, index=False)
    assert get_labels_by_x(read_training()) == expected


def test_equal_rows_are_separate_and_sorting_them_causes_no_conflict():
    frame = pd.concat([make_frame(6).assign(label="bird"), make_frame(6), make_frame(6)])
    assert len(annotate(frame, audit=12)) == 6
    write_frame(frame[::-1], "data.csv")
    training = read_training()
    assert pd.Series(training.label_values).value_counts().to_dict() == {"bird": 6, "cat": 6, "dog": 6}
    assert training.audit.tolist() == [True] * 12 + [False] * 6


def test_conflicting_labels_are_refused():
    x, label = next(iter(annotate(make_frame().assign(label=None)).items()))
    write_frame(make_frame().assign(label=lambda frame: frame["x"].map({x: "bird"})), "data.csv")
    message = f"line {int(x) + 2} has the label '{label}' in line 2 of data.annotations.csv, but 'bird' in"
    with pytest.raises(InputError, match=f"{message} the column 'label'"):
        read_training()
    write_frame(make_frame(), "data.csv")
    annotations = read_cells()
    pd.concat([annotations, annotations[:1].assign(label="bird")]).to_csv(ANNOTATIONS, index=False)
    with pytest.raises(InputError, match=f"'bird' in line 12 .* but '{label}' in its line 2"):
        read_training()


def test_invalid_label_is_located_in_the_annotations_file():
    annotate(make_frame(), get_label=lambda x: x)
    fill_in_labels(lambda _: "many", [2])
    with pytest.raises(InputError, match=r"see line 4 of data.annotations.csv\), which is not a number"):
        read_training(task="regress")


def test_annotations_of_another_target_are_not_merged():
    annotate(make_frame().assign(size=["S", "L"] + [None] * 58), target="kind")
    assert read_training().target.name == "kind"
    training = read_training(target="size")
    assert training.labels.is_labeled.sum() == 2
    assert has_note(training, "holds labels for 'kind', not for 'size'")
    with pytest.raises(InputError, match="holds labels for 'kind', not for 'mood'; give annotations="):
        lisse.select_file("data.csv", "mood", count=0)


def test_annotations_file_is_never_an_output_or_an_input():
    annotate(make_frame())
    content, model = ANNOTATIONS.read_bytes(), lisse.label_file("data.csv").model
    Path("mine.csv").write_bytes(content)
    for option in ("output", "report", "save_model"):
        for name in (ANNOTATIONS, "mine.csv"):
            with pytest.raises(InputError, match="never overwritten"):
                lisse.label_file("data.csv", annotations="mine.csv", overwrite=True, **{option: name})
    with pytest.raises(InputError, match="never overwritten"):
        lisse.predict_file(model, "data.csv", output=ANNOTATIONS, overwrite=True)
    with pytest.raises(InputError, match="this is an annotations file"):
        lisse.label_file(ANNOTATIONS)
    assert ANNOTATIONS.read_bytes() == Path("mine.csv").read_bytes() == content


@pytest.mark.parametrize("columns", [{}, {"label": None}, {"y2": [None] + ["a"] * 59}])
def test_file_without_labels_points_to_select(columns):
    with pytest.raises(InputError, match="`lisse select`"):
        lisse.label_file(write_frame(make_frame().assign(**columns), "data.csv"))


def test_missing_or_unfilled_annotations_file_is_named():
    with pytest.raises(InputError, match=r"typo.csv does not exist"):
        lisse.label_file(write_frame(make_frame(), "data.csv"), annotations="typo.csv")
    lisse.select_file("data.csv", count=0)
    with pytest.raises(InputError, match=r"fill in the column 'label' of data.annotations.csv"):
        lisse.label_file("data.csv")


@pytest.mark.parametrize("target", [None, "species"])
def test_image_may_be_labeled_in_the_annotations_or_by_its_directory(target):
    Path("data/dog").mkdir(parents=True)
    for number in range(20):
        Path(f"data/{number}.png").write_bytes(bytes([number]))
    lisse.select_file("data", target, count=0, audit=6)
    paths = fill_in_labels(lambda _: "cat", slice(4), column="path")["path"]
    Path("data", paths[4]).rename("data/dog/renamed.png")
    summary = lisse.label_file("data")
    output = read_cells(summary.output).query(f"{target or 'label'}_confidence == ''")
    expected = {f"data/{path[2:]}": "cat" for path in paths[:4]} | {"data/dog/renamed.png": "dog"}
    assert dict(zip(output["path"], output[summary.added_columns[0]], strict=True)) == expected
    for path in ("data", summary.output):
        training = read_training(path)
        assert training.audit.tolist() == training.labels.is_labeled.tolist()
        assert training.audit.sum() == 5


def test_group_column_gives_codes_and_is_no_feature():
    frame = make_frame(6).assign(patient=["A", None, "a ", "B", None, "B"], label=["cat", "dog"] + [None] * 4)
    training = read_training(write_frame(frame, "data.csv"), group="Patient")
    assert pd.factorize(training.groups)[0].tolist() == [0, 1, 0, 2, 3, 2]
    assert training.table.dropped["patient"].reason == lisse.DropReason.GROUP
    with pytest.raises(InputError, match="group= names 'label', which holds the labels"):
        read_training(group="label")
