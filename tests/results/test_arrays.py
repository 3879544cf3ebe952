import numpy as np
import pandas as pd
import pytest
from made_cubes import Guess, run, two_herds
from numpy.testing import assert_allclose

import simstudy as ss


class Emits:
    def __init__(self, table):
        self.table = table

    def predict(self, data, rng):
        return ss.Prediction(Guess().predict(data, rng).breeding_values, arrays={"mine": self.table})


def table(rows, name="row"):
    return pd.DataFrame({"value": np.arange(len(rows)) + 1.0}, pd.Index(rows, name=name)).rename_axis(columns="column")


def test_kept_predictions_and_truth_give_the_cubes_accuracy(tmp_path):
    options = {"grid": {"h2": [0.6, 0.2]}, "replicates": 6, "keep": ("predictions", "truth")}
    cube = run(tmp_path, models={"z": Guess(fails=True), "a": Guess()}, **options)
    predicted, true = ss.load_arrays(tmp_path, "predictions"), ss.load_arrays(tmp_path, "truth")
    assert predicted.dims == ("h2", "model", "replicate", "id", "trait")
    assert (cube.status == "failed").any()
    some = ss.load_arrays(tmp_path, "predictions", model="a", replicate=4)
    assert some.equals(predicted.sel(model="a", replicate=4))
    with pytest.raises(ss.InputError, match="predictions: h2 0.5 is unknown"):
        ss.load_arrays(tmp_path, "predictions", h2=0.5)
    with pytest.raises(ss.InputError, match="dimension of truth: 'model' is unknown"):
        ss.load_arrays(tmp_path, "truth", model="a")
    west = predicted.id.values[:30]
    x, y = (array.sel(id=west) - array.sel(id=west).mean("id") for array in (predicted, true))
    accuracy = (x * y).sum("id", min_count=1) / np.sqrt((x * x).sum("id") * (y * y).sum("id"))
    assert_allclose(accuracy, cube.accuracy.sel(population="west").transpose(*accuracy.dims))


def test_levels_keep_the_cubes_order_when_the_first_cell_has_no_array(tmp_path):
    class NeedsLuck:
        def predict(self, data, rng):
            if len(data.genotypes.markers) == 50:
                raise ValueError
            return Guess().predict(data, rng)

    def scenario(markers):
        return ss.catalog.get("one_population")(chromosomes=1, markers=markers, qtl=10, size=20, founders=20)

    run(tmp_path, scenario, grid={"markers": [50, 40]}, models={"z": NeedsLuck(), "a": Guess()}, keep="predictions")
    array = ss.load_arrays(tmp_path, "predictions")
    assert array.model.values.tolist() == ["z", "a"]
    assert array.count(["replicate", "id", "trait"]).values.tolist() == [[0, 20], [20, 20]]


def test_cells_are_aligned_by_label_and_models_without_the_array_left_out(tmp_path):
    run(tmp_path, models={"a": Emits(table(["x", "y"])), "none": Guess(), "b": Emits(table(["z", "x"]))}, keep="mine")
    array = ss.load_arrays(tmp_path, "mine")
    assert array.model.values.tolist() == ["a", "b"]
    assert_allclose(array.sel(row=["x", "y", "z"]).squeeze(), [[1, 2, np.nan], [2, np.nan, 1]])


def test_arrays_of_an_earlier_design_are_not_loaded(tmp_path):
    run(tmp_path, models={"a": Emits(table(["old"]))}, keep="mine")
    run(tmp_path, models={"a": Emits(table(["new"]))}, keep="mine")
    assert ss.load_arrays(tmp_path, "mine").row.values.tolist() == ["new"]
    run(tmp_path, models={"a": Guess()})
    with pytest.raises(ss.InputError, match="'mine' is unknown"):
        ss.load_arrays(tmp_path, "mine")


@pytest.mark.parametrize(
    ("tables", "message"),
    [([table([1]), table([1], "other")], "name the axes"), ([table([1], "model")], "a dimension twice")],
)
def test_axes_that_do_not_fit_are_refused(tmp_path, tables, message):
    run(tmp_path, models={f"m{k}": Emits(part) for k, part in enumerate(tables)}, keep="mine")
    with pytest.raises(ss.InputError, match=message):
        ss.load_arrays(tmp_path, "mine")


def test_a_repeated_label_fails_the_cell(tmp_path):
    cube = run(tmp_path, models={"a": Emits(table(["x", "x"]))}, keep="mine")
    assert "label twice" in cube.reason.values.flat[0]


def test_a_study_without_models_and_a_damaged_file(tmp_path):
    run(tmp_path, two_herds(), keep="ld_decay")
    assert ss.load_arrays(tmp_path, "ld_decay").dims == ("replicate", "distance", "population")
    (path,) = (tmp_path / "arrays").iterdir()
    path.write_bytes(path.read_bytes()[:100])
    with pytest.raises(ss.InputError, match="missing or damaged"):
        ss.load_arrays(tmp_path, "ld_decay")
