"""These train the real estimators, briefly, on tiny encoders."""

import json
import random
from pathlib import Path

import pandas as pd
import pytest
from tiny_encoders import make_image, make_sentences
from workflow.frame_files import read_frame

from lisse import VATClassifier

pytestmark = pytest.mark.usefixtures("short_training")


def test_chinese_reviews_are_labeled_and_new_ones_predicted(run_cli, text_encoder):
    rng, classes = random.Random(0), ["好评", "差评"] * 30
    reviews = ["".join(rng.choices(["好吃快香", "难慢冷咸"][i % 2], k=12)) for i in range(60)]
    frame = pd.DataFrame({"评论": [*reviews, ""], "类别": [*classes[:10], *[""] * 51], "id": range(61)})
    frame.to_csv("data.csv", index=False)
    options = ["--encoder", str(text_encoder), "--save-model", "model", "--report", "report.html", "--json"]
    result = run_cli("label", "data.csv", *options)
    summary = json.loads(result.stdout)
    assert "Encoding 60 texts" in result.stderr
    assert (summary["encoders"], summary["predicted"]) == ({"评论": str(text_encoder)}, 50)
    assert pd.read_csv("data.labeled.csv")["类别_predicted"].fillna("").tolist() == [*classes, ""]
    first = summary["label_next"][0]
    assert first["text"] == reviews[first["row"] - 2]
    assert first["text"] in Path("report.html").read_text("utf-8")

    new = pd.DataFrame({"评论": ["好吃好吃快香香快", None, "难吃慢冷咸咸冷慢"], "n": 1})
    for suffix, file_format in [("csv", "csv"), ("parquet", "parquet"), ("xlsx", "excel")]:
        getattr(new, f"to_{file_format}")(f"new.{suffix}", index=False)
        assert "No prediction for 1 row" in run_cli("predict", "model", f"new.{suffix}").stdout
        output = read_frame(f"new.labeled.{suffix}")
        assert output["类别_predicted"].fillna("").tolist() == ["好评", "", "差评"]
        assert output["类别_confidence"].isna().tolist() == [False, True, False]


def test_directory_is_labeled_and_its_output_is_a_table_of_paths(run_cli, image_encoder):
    classes = ["red", "=blue"]
    for i in range(40):
        directory = Path("photos", classes[i % 2] if i < 10 else "")
        directory.mkdir(parents=True, exist_ok=True)
        make_image(i % 2, i).save(directory / f"{i}.PNG")
    Path("photos/broken.jpg").write_text("an error page")
    Path("out").mkdir()
    encoder = ["--encoder", str(image_encoder)]
    stdout = run_cli(
        "label", "photos", *encoder, "-o", "out/a.csv", "--save-model", "m", "--report", "r.html"
    ).stdout
    assert "Cannot be read: broken.jpg (not an image)." in stdout
    assert "41 rows: 10 labeled in 'label', 30 predicted" in stdout
    assert "data:image/jpeg" in Path("r.html").read_text("utf-8")
    output = pd.read_csv("out/a.csv", index_col="path")
    assert output.loc["../photos/broken.jpg"].isna().all()
    predicted = output["label_predicted"].dropna()
    assert predicted.tolist() == [["red", "'=blue"][int(Path(path).stem) % 2] for path in predicted.index]

    assert "Encoding 40" not in run_cli("label", "out/a.csv", *encoder).stderr
    assert pd.read_csv("out/a.labeled.csv", index_col="path")["label_predicted"].dropna().equals(predicted)

    Path("out/a.csv").write_text(Path("out/a.csv").read_text().replace("10.PNG,,red,", "10.PNG,,'=blue,"))
    assert "was edited" in run_cli("label", "photos", *encoder, "-o", "out/a.csv").stderr
    assert "41 rows: 11 labeled" in run_cli("label", "out/a.csv", *encoder).stdout

    Path("new/trip").mkdir(parents=True)
    make_image(0, 99, size=50).save("new/trip/x.jpg")
    Path("new/y.jpg").touch()
    summary = json.loads(run_cli("predict", "m", "new", "--json").stdout)
    assert summary["unreadable"] == [{"file": "y.jpg", "reason": "empty"}]
    assert Path("new.labeled.csv").read_text().splitlines()[1].startswith("new/trip/x.jpg,,red,")
    assert "never overwritten" in run_cli("predict", "m", "new", "-o", "new/trip/x.jpg").stderr


def test_directory_with_no_readable_image_gives_the_reason(run_cli, image_encoder):
    for name in ("a/1.heic", "b/2.heic", "3.heic"):
        Path("photos", name).parent.mkdir(parents=True, exist_ok=True)
        Path("photos", name).write_text(name)
    assert (
        "1.heic (HEIC; save it as JPEG)" in run_cli("label", "photos", "--encoder", str(image_encoder)).stderr
    )


def test_model_fitted_on_a_list_predicts_for_a_column_named_text(run_cli, text_encoder):
    model = VATClassifier(steps=10, random_state=0, encoder=text_encoder)
    model.fit(make_sentences(30), [*"abababab", *[None] * 22]).save("model")
    pd.DataFrame({"Text": make_sentences(4, seed=1)}).to_csv("new.csv", index=False)
    run_cli("predict", "model", "new.csv")
    assert pd.read_csv("new.labeled.csv")["label_predicted"].tolist() == [*"abab"]
    assert (
        "cannot do without its encoder" in run_cli("predict", "model", "new.csv", "--encoder", "none").stderr
    )


def test_table_with_comments_works_without_the_extra(run_cli, monkeypatch):
    monkeypatch.setattr("lisse.encoders.directory._LIBRARIES", ["no_such_library"])
    frame = pd.DataFrame(
        {"size": [0.5, 9.5] * 20, "note": make_sentences(40), "label": [*"abab", *[""] * 36]}
    )
    frame.to_csv("data.csv", index=False)
    stdout = run_cli("label", "data.csv", "--save-model", "model").stdout
    assert "Left out (free text: the encoders are not installed; run pip install '.[transformers]'" in stdout
    assert "Left out (free text): note." in run_cli("label", "data.csv", "--encoder", "none").stdout
    assert "pip install" in run_cli("label", "data.csv", "--text", "NOTE").stderr
    frame[["size"]].to_csv("new.csv")
    assert "40 predicted" in run_cli("predict", "model", "new.csv").stdout


def test_estimator_error_names_neither_x_nor_y(run_cli, text_encoder):
    Path("data.csv").write_text("note,label\nthe goal,a\nthe goal,b\nthe goal,\n")
    result = run_cli("label", "data.csv", "--text", "note", "--encoder", str(text_encoder))
    assert result.stderr.endswith("data.csv: All rows are the same, so there is nothing to learn from.\n")


def test_missing_images_are_named_without_their_directories(run_cli):
    paths = [f"/home/someone/{i}.jpg" for i in range(40)]
    pd.DataFrame({"size": [0.5, 9.5] * 20, "photo": paths, "label": [*"abab", *[""] * 36]}).to_csv("data.csv")
    assert "(image paths that lead to no file, such as 0.jpg): photo." in run_cli("label", "data.csv").stdout


@pytest.mark.parametrize("text", ["#tag of the day", "slow; cold", "slow | cold", "slow, cold"])
def test_file_with_one_text_per_line_is_predicted_whole(run_cli, text_encoder, text):
    model = VATClassifier(steps=1, random_state=0, encoder=text_encoder)
    model.fit(make_sentences(12), [*"abab", *[None] * 8]).save("model")
    texts = [f"{text} {i}" for i in range(5)]
    Path("new.csv").write_text("\n".join(["text", *texts]))
    assert json.loads(run_cli("predict", "model", "new.csv", "--json").stdout)["predicted"] == 5
    assert pd.read_csv("new.labeled.csv", sep=None, engine="python")["text"].tolist() == texts
