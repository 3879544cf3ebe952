"""The baselines that are handed the truth."""

import numpy as np
import pandas as pd
import pytest
from mixed_twin import dataset, family
from numpy.testing import assert_allclose

import simstudy as ss
from simstudy.data.prediction import run_model
from simstudy.models import GBLUP, PBLUP, TrueQTL, TrueVariances

TRAITS = ["t0", "t1"]
GENETIC = {"a": np.array([[1, 0.5], [0.5, 2]]), "b": np.array([[3, -0.5], [-0.5, 1]])}


@pytest.fixture
def world():
    """Data with the last 60 of 80 genotyped, and a truth with ten QTL."""
    f = family(1)
    qtl, effects, genotyped = f.dosages[:, :10], f.rng.standard_normal((10, 4)), np.arange(20, 80)
    y = qtl @ effects[:, :2] + f.rng.standard_normal((80, 2))
    data = dataset(y, f.dosages[20:, 10:], f.parents, genotyped, population=list("ab") * 40)
    genetic = {name: pd.DataFrame(matrix, TRAITS, TRAITS) for name, matrix in GENETIC.items()}
    truth = ss.Truth(
        breeding_values=None,
        genotypic_values=None,
        qtl=ss.Genotypes(qtl, ids=data.ids),
        effects=pd.DataFrame(effects, columns=pd.MultiIndex.from_product([["a", "b"], TRAITS])),
        genetic_covariance=genetic,
        residual_covariance={name: 2 * matrix.abs() for name, matrix in genetic.items()},
    )
    return data, truth


def run(model, data, truth):
    return run_model(model, data, np.random.default_rng(0), lambda: truth)


def test_pooled_true_variances_are_the_populations_average(world):
    fit = run(TrueVariances(PBLUP(traits="joint")), *world)
    known = PBLUP(traits="joint", genetic_covariance=np.diag([2, 1.5]), residual_covariance=[[4, 1], [1, 3]])
    assert_allclose(fit.breeding_values, known.predict(world[0]).breeding_values)


@pytest.mark.parametrize("populations", ["within", "correlated"])
def test_each_population_gets_its_own_true_covariances(world, populations):
    fit = run(TrueVariances(GBLUP(traits="joint", populations=populations)), *world)
    for name, genetic in GENETIC.items():
        assert_allclose(fit.genetic_covariance.loc[name, name], genetic)
        assert_allclose(fit.residual_covariance.loc[name, name], 2 * abs(genetic))


def test_the_correlation_between_populations_is_that_of_the_effects(world):
    data, truth = world
    fit = run(TrueVariances(GBLUP(populations="correlated")), data.view(records=data.phenotypes[["t1"]]), truth)
    a, b = (truth.effects[name, "t1"] for name in "ab")
    assert_allclose(fit.diagnostics["estimated_population_correlation"]["a", "t1"], a @ b / np.sqrt((a @ a) * (b @ b)))


def test_true_qtl_replace_the_markers_of_the_genotyped(world):
    data, truth = world
    expected = GBLUP().predict(data.with_genotypes(truth.qtl.take(np.arange(20, 80))))
    pd.testing.assert_frame_equal(
        run(TrueQTL(), data, truth).breeding_values, expected.breeding_values, check_names=False
    )
    assert run(TrueQTL(TrueVariances()), data, truth).genetic_covariance.loc["t0", "t0"] == pytest.approx(2)


def test_real_data_have_no_truth(world):
    with pytest.raises(ss.InputError, match="uses the truth"):
        run(TrueQTL(), world[0], None)


def test_in_a_simulation_the_truth_gives_calibrated_and_better_predictions():
    scenario = ss.catalog.get("one_population")(chromosomes=5, markers=300, qtl=15, h2=0.5, size=150, generations=2)
    slopes, gains = [], []
    for seed in range(12):
        simulation = ss.simulate(scenario, seed=seed)
        data, truth = simulation.data, simulation.truth
        markers, qtl = (run(m, data, truth).breeding_values.iloc[:, 0] for m in (GBLUP(), TrueQTL(TrueVariances())))
        true = truth.breeding_values.iloc[:, 0]
        slopes.append(true.cov(qtl) / qtl.var())
        gains.append(true.corr(qtl) - true.corr(markers))
    assert abs(np.mean(slopes) - 1) < 3.5 * pd.Series(slopes).sem()
    assert np.mean(gains) > 3.5 * pd.Series(gains).sem()
