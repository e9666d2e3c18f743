import statistics

import pytest

X = [round(1.37 * i % 9 + 0.11, 2) for i in range(1, 31)]
Z = [i * 7 % 11 + 1 for i in range(30)]
NUMBER_ROWS = "".join(f"r{i},{X[i]},{Z[i]},{i % 4}.5,{i % 3}.25,{'ab'[i % 2] * (i < 9)}\n" for i in range(30))


def build_table(first_cells):
    rows = [f"{first_cells[i % len(first_cells)]},{X[i]},{Z[i]},{'ab'[i % 2] * (i < 9)}\n" for i in range(30)]
    return "name,x,z,label\n" + "".join(rows)


def format_summary(caption, statistic):
    return f"{caption},{statistic(X):.2f},{statistic(Z):.2f},\n"


NAMED = build_table([f"item{i}" for i in range(30)])
GRADED = build_table(["Good", "Average", "Poor"])


def test_header_is_told_from_data_when_all_is_text(read_columns):
    rows = "red,round,a\nblue,flat,\nred,flat,b\nblue,round,\nred,round,\nblue,flat,a\nred,flat,\n"
    assert len(read_columns(rows)["column 1"]) == 7
    assert list(read_columns("color,shape,kind\n" + rows)) == ["color", "shape", "kind"]


def test_unlabeled_first_rows_are_not_titles(read_columns):
    assert read_columns("1.5,\n2.5,\n3.5,\n4.5,a\n5.5,b\n")["column 2"] == ["", "", "", "a", "b"]
    paths = "".join(f"{i}.jpg,{'ab'[i % 2] * (0 < i < 9)}\n" for i in range(30))
    assert len(read_columns(paths)["column 1"]) == 30


def test_data_frame_with_an_index_and_numbered_columns(read_columns):
    rows = "".join(f"{i},.{i},1.{i},2.{i},3.{i},{'78'[i : i + 1]}\n" for i in range(12))
    assert list(read_columns(",0,1,2,3,4\n" + rows)) == ["column 1", *"01234"]


def test_duplicate_names_become_distinct(read_columns):
    assert list(read_columns("x,x, label \n1.5,2,a\n2.5,7,\n")) == ["x", "x (column 2)", "label"]


def test_skipped_and_padded_lines_are_noted(read_notes):
    notes = read_notes("Survey\n" + NAMED + "last,20\nTotal,171,,\n")
    assert "copied as they are: lines 1, 34." in notes
    assert "ending in empty cells: line 33." in notes


def test_free_text_alone_in_its_row_is_data(read_row_numbers):
    rows = [f"the parcel came {i} days late,{'web' * (i < 9)},{'ab'[i % 2] * (i < 4)}\n" for i in range(30)]
    assert len(read_row_numbers("comment,source,label\n" + "".join(rows))) == 30


def test_bars_inside_texts_are_not_separators(read_columns):
    rows = "".join(f"Day {i} | The World | Daily,{'ab'[i % 2] * (i < 4)}\n" for i in range(30))
    assert read_columns("text,label\n" + rows)["text"][1] == "Day 1 | The World | Daily"


@pytest.mark.parametrize("text", ["#tag of the day", "slow; cold", "slow | cold", "slow, cold"])
def test_file_with_one_text_per_line(read_columns, text):
    texts = [f"{text} {i}" for i in range(5)]
    assert read_columns("\n".join(["text", *texts]), header_names={"text"}) == {"text": texts}


@pytest.mark.parametrize(
    ("header", "expected"),
    [
        ("id,Size,,,,label\n,w,d,h,m,", "id,w,d,h,m,label"),
        ("Survey,,,,,\nid,Size,,,,label\n,w,d,h,m,", "id,w,d,h,m,label"),
        ("id,Size,Size,Size,Size,label\n,w,d,h,m,", "id,w,d,h,m,label"),
        ("id,In,,Out,,label\n,min,max,min,max,", "id,In min,In max,Out min,Out max,label"),
        ("id,Sales,,,,label\n,2021,2022,2023,2024,", "id,2021,2022,2023,2024,label"),
        ("id,w,d,h,Result,\n,,,,m,label", "id,w,d,h,m,label"),
        (",Size,,,,Result\nid,w,d,h,m,label", "id,w,d,h,m,label"),
        ("id,w,d,h,m,label\n,cm,cm,cm,kg,", "id,w,d,h,m,label"),
    ],
)
def test_two_row_header(read_columns, rewrite, header, expected):
    content = f"{header}\n{NUMBER_ROWS}"
    columns = read_columns(content)
    assert (list(columns), len(columns["id"])) == (expected.split(","), 30)
    output = rewrite(content)
    assert list(read_columns(output)) == [*columns, "label_predicted", "label_confidence"]
    assert rewrite(output) == output


def test_two_row_header_above_categories(read_columns):
    rows = "red,round,a\nblue,flat,\nred,flat,b\n" * 5
    assert list(read_columns("Look,,label\ncolor,shape,\n" + rows)) == ["color", "shape", "label"]


@pytest.mark.parametrize(
    ("table", "summary"),
    [
        (NAMED, "Total,1,2,\nAverage,3,4,\n"),
        (NAMED, "Mean:,3,4,\n"),
        (NAMED, "\ncount,30,30,\nmean,1,1,\nstd,1,1,\nmin,1,1,\n25%,1,1,\nmax,1,1,\nSource: a b c\n"),
        (NAMED, format_summary("Max", max) + format_summary("Min", min)),
        (NAMED, format_summary("Std dev", statistics.stdev)),
        (NAMED, format_summary("Total for 2024", sum)),
        (GRADED, format_summary("Total", sum) + format_summary("Average", statistics.mean)),
        (build_table(["north", "south"]), format_summary("Average", statistics.mean)),
    ],
    ids=range(8),
)
def test_trailing_summary_rows_are_copied_without_predictions(read_row_numbers, rewrite, table, summary):
    assert read_row_numbers(table + summary) == list(range(2, 32))
    assert rewrite(table + summary) == rewrite(table) + summary


@pytest.mark.parametrize(
    "content",
    [
        GRADED + "Average,4.2,6,\n",
        build_table(["Good", "Poor"]) + "Average,8.1,2,\n",
        build_table(["Good", "Poor"]) + "Average,8.1,2,\nAverage,1.1,3,\n",
        build_table(["Shell", "Total", "Esso"]) + "Total,4.2,6,\n",
        NAMED + "Max,4.2,6,\n",
        NAMED + "Total Recall,4.2,6,\n",
        NAMED + "Average,4.2,6,a\n",
        NAMED.replace("item7,", "Total,"),
        build_table([f"it came {i} days late" for i in range(30)]) + "Average,4.2,6,\n",
        "word,label\ngreat,a\nawful,b\nfine,\naverage,\n",
    ],
    ids=range(10),
)
def test_data_row_with_a_summary_word_is_kept(read_row_numbers, content):
    assert len(read_row_numbers(content)) == content.count("\n") - 1


def test_data_row_directly_above_a_total_is_kept(read_columns):
    assert read_columns(GRADED + "Average,4.2,6,\nTotal,1,2,\n")["name"][-2:] == ["Poor", "Average"]


@pytest.mark.parametrize("caption", ["Subtotal,", "{} Total,", "{},Subtotal"])
def test_subtotals_are_skipped(read_columns, caption):
    content = "region,item,x,label\n"
    for region, values in {"north": X[:10], "south": X[10:29], "west": X[29:]}.items():
        content += "".join(f"{region},i{value},{value},{'ab'[value > 4]}\n" for value in values)
        content += f"{caption.format(region)},{sum(values):.2f},\n"
    assert read_columns(content + f"Grand Total,,{sum(X):.2f},\n")["x"] == list(map(str, X))


def test_three_row_header(read_columns):
    rows = "".join(f"{index}.5,{index % 7},{'ab'[index % 2]}\n" for index in range(20))
    columns = read_columns("Size,,label\ncm,,\nwidth,height,\n" + rows)
    assert list(columns) == ["width", "height", "label"]
    assert len(columns["width"]) == 20


def test_total_below_the_header_is_skipped(read_row_numbers):
    rows = "".join(f"item {index},{index},{'ab'[index % 2]}\n" for index in range(10))
    assert list(read_row_numbers("name,size,label\nTotal,45,\n" + rows)) == list(range(3, 13))
