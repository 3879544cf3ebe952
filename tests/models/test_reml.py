"""REML inside the parameter space and on its edges."""

from dataclasses import replace

import numpy as np
import pytest
from mixed_twin import Twin, covariances, dataset, draw, equicorrelated, family
from numpy.testing import assert_allclose
from scipy import stats

from simstudy.models import GBLUP, PBLUP, WGBLUP
from simstudy.models.engine import fit as engine
from simstudy.models.engine import reml
from simstudy.models.engine.cone import best_step


@pytest.fixture
def steps(monkeypatch):
    """How many steps each fit has taken."""
    counts = []

    def counted(*given):
        estimate = reml.reml(*given)
        counts.append(estimate.steps)
        return estimate

    monkeypatch.setattr(engine, "reml", counted)
    return counts


def test_a_bounded_step_with_unit_curvature_is_the_nearest_definite_matrix():
    rng = np.random.default_rng(0)
    units = np.eye(16).reshape(16, 4, 4)[np.ravel_multi_index(np.tril_indices(4), (4, 4))]
    directions = units + units.swapaxes(1, 2)
    directions /= np.linalg.norm(directions, axis=(1, 2), keepdims=True)
    score = 2 * rng.standard_normal(10)
    step = best_step(score, np.eye(10), np.eye(4)[None], directions[:, None], np.zeros(10))
    values, vectors = np.linalg.eigh(np.eye(4) + np.tensordot(score, directions, 1))
    assert values[0] < 0
    assert_allclose(np.eye(4) + np.tensordot(step, directions, 1), vectors * values.clip(0) @ vectors.T, atol=1e-9)


def families(y):
    """Unrelated full-sib families, one to a row of records; the parents have none."""
    count, size = y.shape[:2]
    parents = np.r_[np.full((2 * count, 2), -1), np.repeat(np.arange(2 * count).reshape(-1, 2), size, axis=0)]
    return dataset(np.r_[np.full(2 * count, np.nan), y.ravel()], parents=parents)


@pytest.mark.parametrize("h2", [-0.2, -1e-3, 1e-3, 0.4, 0.999, 1.001, 1.5])
def test_balanced_families_give_the_analysis_of_variance_cut_at_the_edges(h2):
    rng, count, size = np.random.default_rng(1), 20, 5
    within, between = 1 - h2 / 2, 1 - h2 / 2 + size * h2 / 2
    deviations, means = rng.standard_normal((count, size)), stats.zscore(rng.standard_normal(count), ddof=1)
    deviations -= deviations.mean(axis=1, keepdims=True)
    deviations *= np.sqrt(within / deviations.var(axis=1, ddof=1).mean())
    fit = PBLUP().predict(families(deviations + np.sqrt(between / size) * means[:, None]))
    squares, freedom = np.array([within, between]), np.array([count * (size - 1), count - 1])
    if h2 < 0:
        expected = 0, np.average(squares, weights=freedom)
    elif h2 > 1:
        expected = np.average(squares / [0.5, 0.5 + size / 2], weights=freedom), 0
    else:
        expected = h2, 1 - h2
    assert_allclose(covariances(fit).ravel(), expected, atol=1e-5)
    assert fit.status == ("ok" if 0 < h2 < 1 else "boundary")


def test_families_with_equal_means_have_no_genetic_variance():
    fit = PBLUP(reliabilities=True).predict(families(np.tile([1.0, 2, 3, 6], (8, 1))))
    assert [flag[:2] for flag in fit.flags] == [("boundary", "the genetic variance is 0")]
    assert fit.genetic_covariance.iat[0, 0] == 0
    assert_allclose(fit.residual_covariance, 8 * 14 / 31, rtol=1e-5)
    assert not fit.breeding_values.to_numpy().any()
    assert not fit.reliabilities.to_numpy().any()


#: Individuals, traits, the genetic and the residual (variance, correlation), and the share of records missing.
EDGES = {
    "no genetic variance": (80, 1, (0, 0), (1, 0), 0),
    "no residual": (80, 1, (1, 0), (0, 0), 0),
    "six records": (6, 1, (0.5, 0), (0.5, 0), 0),
    "correlation 1": (80, 2, (0.5, 1), (0.5, 0), 0),
    "correlation -1, incomplete": (80, 2, (0.5, -1), (0.5, 0), 0.3),
    "two traits of noise": (80, 2, (0, 0), (1, 0.5), 0.1),
    "breeding values as records": (100, 2, (1, 0.7), (0.01, 0.9), 0.4),
    "ten records of two traits": (10, 2, (0.5, 0.5), (0.5, 0), 0),
    "five traits": (70, 5, (0.4, 0.6), (0.6, 0.2), 0),
    "five traits, incomplete": (60, 5, (0.4, 0.9), (0.6, 0.2), 0.2),
}


@pytest.mark.parametrize("name", EDGES)
def test_edges_are_reached_quickly_and_flagged_exactly(name, steps):
    size, traits, genetic, residual, missing = EDGES[name]
    statuses = set()
    for seed in range(6):
        f = family(seed, size)
        kernels = [f.g, np.eye(size)]
        y = draw(f.rng, kernels, [equicorrelated(traits, *genetic), equicorrelated(traits, *residual)])
        y[f.rng.random(y.shape) < missing] = np.nan
        fit = GBLUP(traits="joint").predict(dataset(y, f.dosages))
        variances = covariances(fit)
        gradient = Twin(y, kernels).gradient(variances)
        # At a maximum over the cone, no direction into it gains, and the slope within the estimate's range is 0.
        assert np.linalg.eigvalsh(variances).min() > -1e-9
        assert np.linalg.eigvalsh(gradient).max() < 0.01
        assert np.abs(gradient @ variances).max() < 0.01
        assert fit.status == ("boundary" if np.linalg.eigvalsh(gradient).min() < -0.01 else "ok")
        statuses.add(fit.status)
    assert "boundary" in statuses
    assert max(steps) <= 20


def test_a_general_optimiser_finds_nothing_better():
    for seed in range(4):
        f = family(seed, 50)
        kernels, true = [f.g, np.eye(50)], [equicorrelated(2, 0.5, 0.9), equicorrelated(2, 0.5, 0)]
        y = draw(f.rng, kernels, true)
        twin, found = Twin(y, kernels), covariances(GBLUP(traits="joint").predict(dataset(y, f.dosages)))
        assert_allclose(found, twin.reml(true), atol=1e-4)


@pytest.mark.parametrize("model", [GBLUP(), WGBLUP(weighting="maf")])
@pytest.mark.parametrize("markers", [30, 75])
def test_records_that_the_markers_explain_wholly_are_returned(model, markers, steps):
    f = family(5, 80, markers)
    y = f.dosages @ f.rng.standard_normal(f.dosages.shape[1])
    fit = model.predict(dataset(y, f.dosages))
    assert [flag.reason for flag in fit.flags] == ["the residual variance is 0"]
    assert_allclose(fit.breeding_values["t0"], y - y.mean(), atol=1e-3 * y.std())
    assert steps[0] <= 15
    known = replace(model, variances_from=model).predict(dataset(y, f.dosages))
    assert_allclose(known.breeding_values["t0"], y - y.mean(), atol=1e-3 * y.std())


def test_a_trait_entered_twice_changes_nothing():
    f = family(6)
    y = draw(f.rng, [f.g, np.eye(80)], np.ones((2, 1, 1)))
    once, twice = (GBLUP(traits="joint").predict(dataset(y * scales, f.dosages)) for scales in ([1], [1, -2]))
    assert twice.status == "boundary"
    assert_allclose(twice.breeding_values, once.breeding_values.to_numpy() * [1, -2], atol=1e-3)
    assert_allclose(twice.diagnostics["estimated_genetic_correlation"]["t0"], -1)


def test_constant_records_have_no_variance():
    fit = GBLUP().predict(dataset(np.full(80, 3.0), family(7).dosages))
    assert fit.status == "boundary"
    assert not covariances(fit).any()
    assert not fit.breeding_values.to_numpy().any()


def test_units_do_not_matter():
    f = family(8)
    y, units = draw(f.rng, [f.g, np.eye(80)], [equicorrelated(2, 1, 0.5), np.eye(2)]), np.array([1e-7, 1e8])
    plain, scaled = (GBLUP(traits="joint").predict(dataset(v, f.dosages)) for v in (y, (y + 1e4) * units))
    assert_allclose(scaled.breeding_values / units, plain.breeding_values, atol=1e-6)
    assert_allclose(scaled.variance_components.loc["h2", "se"], plain.variance_components.loc["h2", "se"], rtol=1e-5)


def test_one_known_matrix_leaves_the_other_to_reml():
    f = family(9)
    kernels, residual = [f.g, np.eye(80)], equicorrelated(2, 0.7, 0.2)
    y = draw(f.rng, kernels, [equicorrelated(2, 1, 0.3), residual])
    fit = GBLUP(traits="joint", residual_covariance=residual).predict(dataset(y, f.dosages))
    assert_allclose(fit.residual_covariance, residual)
    assert_allclose(Twin(y, kernels).gradient(covariances(fit))[0], 0, atol=1e-3)
    assert fit.variance_components.loc["residual", "se"].isna().all()


def test_variances_that_the_design_cannot_separate_are_flagged():
    rng = np.random.default_rng(10)
    unrelated = PBLUP().predict(dataset(rng.standard_normal(30), parents=np.full((30, 2), -1)))
    assert [flag[:2] for flag in unrelated.flags] == [
        ("not_converged", "the records cannot determine the genetic or the residual variance")
    ]
    assert unrelated.variance_components["se"].isna().all()
    f = family(10)
    data = dataset(draw(rng, [f.g, np.eye(80)], np.ones((2, 1, 1))), f.dosages, herd=list("abcd") * 20)
    both = GBLUP(fixed="herd", random="herd").predict(data)
    assert [flag.reason for flag in both.flags] == ["the records cannot determine the herd variance"]
    assert_allclose(both.breeding_values, GBLUP(fixed="herd").predict(data).breeding_values, atol=1e-4)


def test_an_unfinished_search_says_so(monkeypatch):
    monkeypatch.setattr(reml, "_MOST_STEPS", 1)
    f = family(11)
    assert GBLUP().predict(dataset(f.rng.standard_normal(80), f.dosages)).status == "not_converged"


def test_estimates_are_unbiased_and_their_intervals_cover():
    size, replicates, f = 500, 300, family(12, 500, 150)
    genetic, residual = np.array([[1, 0.6], [0.6, 1.5]]), np.array([[1, -0.3], [-0.3, 2]])
    z = (f.dosages - f.dosages.mean(axis=0)) * np.sqrt(np.trace(f.g) / size / f.dosages.var(axis=0).sum())
    data, tables = dataset(np.zeros((size, 2)), f.dosages), []
    for _ in range(replicates):
        y = z @ f.rng.multivariate_normal([0, 0], genetic, z.shape[1]) + f.rng.multivariate_normal(
            [5, 0], residual, size
        )
        y[:20, 1] = np.nan
        tables.append(GBLUP(traits="joint").predict(data.view(records=y)).variance_components[["estimate", "se"]])
    estimates, errors = np.transpose(tables, (2, 0, 1))
    true = np.array([1, 0.6, 1.5, 0.6 / np.sqrt(1.5), 0.5, 1.5 / 3.5, 1, -0.3, 2])
    assert (np.abs(estimates.mean(axis=0) - true) < 3.5 * stats.sem(estimates)).all()
    coverage = (np.abs(estimates - true) < 1.96 * errors).mean(axis=0)
    assert (np.abs(coverage - 0.95) < 3.5 * np.sqrt(0.95 * 0.05 / replicates)).all()
    assert_allclose(errors.mean(axis=0), estimates.std(axis=0), rtol=3.5 / np.sqrt(2 * replicates))
