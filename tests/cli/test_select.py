import json
from pathlib import Path

from workflow.annotating import fill_in_labels, make_frame, read_cells
from workflow.frame_files import write_frame


def test_select_and_label_from_no_labels(run_cli, short_training):
    write_frame(make_frame(100), "data.csv")
    result = run_cli("select", "data.csv", "--count", "6", "--target", "my kind")
    assert result.exit_code == 0, result.stderr
    assert "30 audit rows" in result.stdout and "6 query rows" in result.stdout
    assert result.stdout.endswith("in 36 rows.\nThen run: lisse label data.csv --target 'my kind'\n")
    fill_in_labels()
    summary = json.loads(run_cli("label", "data.csv", "--json").stdout)
    assert (summary["target"], summary["labeled"], summary["predicted"]) == ("my kind", 36, 64)


def test_json_summary_lists_the_rows_of_the_file(run_cli):
    write_frame(make_frame(), "data.csv")
    result = run_cli("select", "data.csv", "--count=0", "--audit=4", "--annotations", "mine.csv", "--json")
    summary = json.loads(result.stdout)
    assert (summary["annotations"], summary["query_rows"]) == ("mine.csv", [])
    assert summary["audit_rows"] == read_cells("mine.csv")["row"].astype(int).tolist()


def test_other_file_is_not_taken_for_annotations(run_cli):
    write_frame(make_frame(), "data.csv")
    content = Path(write_frame(make_frame(), "other.csv")).read_bytes()
    result = run_cli("select", "data.csv", "--annotations", "other.csv")
    assert (result.exit_code, Path("other.csv").read_bytes()) == (1, content)
    assert "other.csv: an annotations file needs a header" in result.stderr
