import inspect
import json
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
import safetensors
import safetensors.numpy

import lisse
from lisse.errors import InputError
from lisse.estimators.saved.files import VERSION, compute_checksum
from lisse.estimators.saved.names import CONSTANTS, RECORDS
from lisse.preprocessing.dropped import DroppedColumn

RELEASED = Path(__file__).parent / "saved"


@pytest.fixture(scope="module", params=["classifier", "regressor"])
def model(request, mixed_frame):
    frame, truth = mixed_frame
    if request.param == "regressor":
        return lisse.VATRegressor(steps=5, random_state=0).fit(
            frame, np.where(frame.index < 20, truth, np.nan)
        )
    y = [["猫", "dog"][index] for index in truth[:10]] + [None] * 190
    return lisse.VATClassifier(steps=5, class_prior={"猫": 3, "dog": 1}, random_state=0).fit(frame, y)


def predict_scores(model, frame):
    return model.predict_proba(frame) if hasattr(model, "classes_") else model.predict_interval(frame)


def test_a_loaded_model_equals_the_saved_one(model, mixed_frame, tmp_path):
    model.save(tmp_path / "model", metadata={"note": [1, {"a": None}]})
    loaded = lisse.load(tmp_path / "model")
    np.testing.assert_allclose(
        predict_scores(loaded, mixed_frame[0]), predict_scores(model, mixed_frame[0]), atol=1e-12
    )
    np.testing.assert_array_equal(
        loaded.predict(mixed_frame[0][:1]).dtype, model.predict(mixed_frame[0][:1]).dtype
    )
    np.testing.assert_equal(vars(loaded.trust_), vars(model.trust_))
    assert loaded.get_params() == model.get_params()
    assert (loaded.metadata_, loaded.history_) == ({"note": [1, {"a": None}]}, model.history_)


@pytest.mark.parametrize("name", ["classifier-1", "regressor-1", "classifier-2"])
def test_models_of_each_released_format_keep_their_predictions(name):
    loaded = lisse.load(RELEASED / f"{name}.lisse")
    frame = pd.DataFrame(loaded.metadata_["rows"])
    np.testing.assert_allclose(predict_scores(loaded, frame), loaded.metadata_["answers"], atol=1e-6)


@pytest.mark.parametrize(
    "name", ["ordinal-3", "tags-3", "regressor-3", "texts-3", "audit-4", "regressor-4", "names-5"]
)
def test_models_from_format_3_on_keep_their_predictions(name):
    loaded = lisse.load(RELEASED / f"{name}.lisse")
    loaded.set_params(encoder=RELEASED / "encoder" if loaded.encoders_ else "auto")
    frame = pd.DataFrame(loaded.metadata_["rows"])
    tolerance = 5e-3 if loaded.encoders_ else 1e-6
    np.testing.assert_allclose(predict_scores(loaded, frame), loaded.metadata_["scores"], atol=tolerance)


def test_a_model_of_format_1_is_saved_again_in_the_present_one(tmp_path):
    old = lisse.load(RELEASED / "classifier-1.lisse")
    old.save(tmp_path / "model")
    new = lisse.load(tmp_path / "model")
    assert new.encoders_ == {}
    np.testing.assert_allclose(
        predict_scores(new, pd.DataFrame(old.metadata_["rows"])), old.metadata_["answers"], atol=1e-6
    )


def test_a_released_model_of_texts_keeps_its_predictions():
    loaded = lisse.load(RELEASED / "texts-2.lisse").set_params(encoder=RELEASED / "encoder")
    frame = pd.DataFrame(loaded.metadata_["rows"])
    np.testing.assert_allclose(predict_scores(loaded, frame), loaded.metadata_["answers"], atol=5e-3)


def test_loading_and_predicting_import_no_torch():
    script = "import sys, lisse; lisse.load(sys.argv[1]); print('torch' in sys.modules)"
    command = [sys.executable, "-c", script, RELEASED / "classifier-1.lisse"]
    assert subprocess.check_output(command, text=True) == "False\n"


@pytest.mark.parametrize("seed", range(30))
def test_any_damage_is_detected(seed, tmp_path):
    rng, content = np.random.default_rng(seed), bytearray((RELEASED / "classifier-1.lisse").read_bytes())
    index = int(rng.integers(4000 if seed % 2 else len(content)))
    if seed % 3:
        content[index] ^= 1 << rng.integers(8)
    else:
        del content[index:]
    (tmp_path / "model").write_bytes(content)
    with pytest.raises(InputError, match="damaged"):
        lisse.load(tmp_path / "model")


def write_modified_model(path, change):
    with safetensors.safe_open(RELEASED / "classifier-1.lisse", "numpy") as file:
        header, arrays = file.metadata(), {name: file.get_tensor(name) for name in list(file.keys())}
    change(header, arrays)
    header["sha256"] = compute_checksum(header["description"], arrays)
    safetensors.numpy.save_file(arrays, path, header)
    return path


def test_a_newer_format_asks_for_an_upgrade(tmp_path):
    with pytest.raises(InputError, match="upgrade lisse"):
        lisse.load(
            write_modified_model(
                tmp_path / "model", lambda header, _: header.update(lisse_format=str(VERSION + 1))
            )
        )


def test_a_tree_with_a_cycle_is_rejected(tmp_path):
    def add_cycle(header, arrays):
        learned = dict(json.loads(header["description"])["learned"]["dict"])
        arrays[learned["model_"]["Model"]["forest"]["Forest"]["children"]["array"]][1] = 0

    with pytest.raises(InputError, match="cycle"):
        lisse.load(write_modified_model(tmp_path / "model", add_cycle))


@pytest.mark.parametrize("content", [b"", pickle.dumps({}), safetensors.numpy.save({"a": np.zeros(1)})])
def test_other_files_are_rejected(content, tmp_path):
    (tmp_path / "model").write_bytes(content)
    with pytest.raises(InputError, match="not a lisse model"):
        lisse.load(tmp_path / "model")


def test_a_failed_save_keeps_the_previous_file(model, tmp_path):
    (tmp_path / "model").write_text("previous")
    with pytest.raises(TypeError, match="JSON"):
        model.save(tmp_path / "model", metadata={"code": print})
    assert [path.read_text() for path in tmp_path.iterdir()] == ["previous"]


def read_released_output(task):
    """The output of `lisse predict` in 0.3.0, for the model that its `lisse label` saved."""
    return pd.read_csv(RELEASED / f"cli-{task}-2.csv", dtype=str, keep_default_na=False)


@pytest.fixture(params=["classifier", "regressor"])
def released_task(request):
    return request.param


@pytest.fixture
def input_path(released_task, tmp_path):
    read_released_output(released_task).loc[:, :"weight"].to_csv(tmp_path / "rows.csv", index=False)
    return tmp_path / "rows.csv"


@pytest.mark.parametrize("is_saved_again", [False, True])
def test_released_command_line_models_keep_their_output(released_task, input_path, is_saved_again, tmp_path):
    model_path = RELEASED / f"cli-{released_task}-2.lisse"
    if is_saved_again:
        lisse.load(model_path).save(model_path := tmp_path / "model")
    lisse.predict_file(model_path, input_path, output=tmp_path / "output.csv")
    actual = pd.read_csv(tmp_path / "output.csv", dtype=str, keep_default_na=False)
    pd.testing.assert_frame_equal(actual, read_released_output(released_task))


@pytest.mark.parametrize("read_csv", [pd.read_csv, pl.read_csv])
def test_released_command_line_models_predict_the_same_from_frames(released_task, input_path, read_csv):
    model, frame = lisse.load(RELEASED / f"cli-{released_task}-2.lisse"), read_csv(input_path)
    expected = read_released_output(released_task)
    # The tolerances are those of the rounding in the file.
    if released_task == "classifier":
        assert model.predict(frame).tolist() == expected["plan_predicted"].tolist()
        confidences = expected["plan_confidence"].astype(float)
        np.testing.assert_allclose(model.predict_proba(frame).max(1), confidences, atol=1e-3)
    else:
        actual = np.c_[model.predict(frame), model.predict_interval(frame)]
        np.testing.assert_allclose(actual, expected.loc[:, "revenue_predicted":].astype(float), atol=0.5)


@pytest.mark.parametrize("name", RECORDS)
def test_every_constructor_field_is_stored(name):
    python_type, attributes = RECORDS[name]
    expected = set(inspect.signature(python_type).parameters)
    if python_type is DroppedColumn:
        expected.remove("detail")  # it may quote a cell
    assert sorted(attributes.values()) == sorted(expected)


def test_every_enum_member_has_one_stored_name():
    enum_types = {type(constant) for constant in CONSTANTS.values()}
    expected = [member for enum_type in enum_types for member in enum_type]
    assert sorted(map(repr, CONSTANTS.values())) == sorted(map(repr, expected))


def test_a_saved_regressor_holds_no_label_and_no_category_name(rng, tmp_path):
    names = ["Quillfeather", "Oxenbridge", "Zabrowski"]
    frame = pd.DataFrame({"size": rng.normal(size=90), "customer": np.tile(names, 30)})
    labels = (50_000 + 5_000 * frame["size"] + rng.normal(0, 2_000, 90)).to_numpy()[:30]
    model = lisse.VATRegressor(steps=5, random_state=0).fit(frame, np.r_[labels, [np.nan] * 60])
    assert not model.dropped_columns_
    model.save(tmp_path / "model")

    content = (tmp_path / "model").read_bytes().lower()
    assert not [name for name in names if name.lower().encode() in content]
    assert not [label for label in labels if str(label)[:9].encode() in content]
    arrays = safetensors.numpy.load_file(tmp_path / "model").values()
    stored = np.concatenate([array.ravel() for array in arrays if array.dtype.kind == "f"])
    assert np.abs(stored[:, None] - labels).min() > 0.1
    # The leaves hold standardized values.
    leaves = lisse.load(tmp_path / "model").model_.ensemble.members["forest"].leaf_predictions
    assert np.abs(leaves * labels.std() + labels.mean() - labels).min() > 0.1
