import gzip
import json

import pytest

from lisse import limits
from lisse.errors import InputError

LINES = (
    '{"x":1.50,"label":"a"}\n\n{"city": "N\\u00eemes", "label": null, "x": 2 } \r\n{}\n{"ok":true,"x":"3"}'
)


def dump_lines(labels):
    return "".join(json.dumps({"x": i + 0.5, "label": label}) + "\n" for i, label in enumerate(labels))


def parse_predictions(output):
    return [json.loads(line)["label_predicted"] for line in output.splitlines()]


@pytest.mark.parametrize(
    "content", [LINES, gzip.compress(LINES.encode()), LINES.encode("utf-8-sig"), LINES.encode("utf-16")]
)
def test_keys_may_differ_between_records(read_columns, read_row_numbers, content):
    assert read_columns(content) == {
        "x": ["1.5", "2", "", "3"],
        "label": ["a", "", "", ""],
        "city": ["", "Nîmes", "", ""],
        "ok": ["", "", "", "true"],
    }
    assert read_row_numbers(content) == [1, 3, 4, 5]


def test_lines_are_kept_and_a_second_run_replaces_values(rewrite):
    output = rewrite(LINES)
    assert output == (
        '{"x":1.50,"label":"a","label_predicted":"a","label_confidence":null}\n\n'
        '{"city": "N\\u00eemes", "label": null, "x": 2, '
        '"label_predicted": "a", "label_confidence": 0.75 } \r\n'
        '{"label_predicted":"a","label_confidence":0.75}\n'
        '{"ok":true,"x":"3","label_predicted":"a","label_confidence":0.75}'
    )
    assert rewrite(output.replace("0.75", "0.5")) == output


@pytest.mark.parametrize("comment", ["```jsonl", "# exported", "// exported"])
def test_comment_lines_are_copied(rewrite, comment):
    assert rewrite(f"{comment}\n{LINES}") == f"{comment}\n{rewrite(LINES)}"


def test_correction_is_backed_up_and_nested_keys_are_not_replaced(rewrite):
    line = '{"inner":{"label_predicted":"}"},"label_predicted":"typed","label_confidence":0.5'
    output = rewrite(line + "}\n", predicted="a", backup_suffix="_old")
    assert output == line.replace("typed", "a").replace("0.5", "0.75") + ',"label_old":"typed"}\n'


@pytest.mark.parametrize(
    ("first", "second"), [(True, False), (1, 2), ("1", "2"), (["a", "b"], []), ([3], [4])]
)
def test_predictions_have_the_type_of_the_labels(rewrite, first, second):
    actual = parse_predictions(rewrite(dump_lines([first, None, second])))
    assert json.dumps(actual) == json.dumps([first, first, second])


@pytest.mark.parametrize(
    ("label", "name", "expected"),
    [
        (None, "2", 2),
        (None, "True", True),
        ("x", "2", "2"),
        (["a"], '["a","é"]', ["a", "é"]),
        (["a"], "[]", []),
    ],
)
def test_class_without_an_example_row(rewrite, label, name, expected):
    actual = parse_predictions(rewrite(dump_lines([label, None]), predicted=name))[1]
    assert (type(actual), actual) == (type(expected), expected)


def test_regression_writes_numbers(rewrite):
    record = json.loads(rewrite(dump_lines([0.25, None]), is_regression=True).splitlines()[1])
    assert list(record.values()) == [1.5, None, 12.5, 10, 15]


def test_only_lists_of_strings_or_integers_are_read(read_columns, read_notes):
    content = '{"tags":["a", 1],"vector":[1,2],"inner":{}}\n{"tags":[],"vector":[0.5,1]}\n'
    assert read_columns(content) == {"tags": ['["a",1]', "[]"], "vector": ["", ""], "inner": ["", ""]}
    assert "read as empty: vector, inner." in read_notes(content)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('[{"x": 1}, {"x": 2}]', "JSON array"),
        ('[\n  {"x": 1}\n]', "JSON array"),
        ('{\n  "x": [1, 2]\n}', "one object per line"),
        ('{"x": 1}\n{"x": ', "line 2"),
        ('{"x": 1}\n7\n', "line 2"),
        ("{}\n", "is empty"),
    ],
)
def test_error_names_its_cause(read_columns, content, message):
    with pytest.raises(InputError, match=message):
        read_columns(content)


@pytest.mark.parametrize("limit", ["MAX_ROWS", "MAX_COLUMNS", "MAX_CELLS", "MAX_BYTES"])
def test_limits(read_columns, monkeypatch, limit):
    monkeypatch.setattr(limits, limit, 1)
    with pytest.raises(limits.LimitError):
        read_columns(LINES)
