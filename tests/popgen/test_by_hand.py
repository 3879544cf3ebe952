"""Population structure against hand calculations and plain dense twins."""

import numpy as np
import pandas as pd
import pytest
from numpy import nan
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist

import simstudy as ss
from simstudy import popgen
from simstudy.popgen.linkage import linkage_across

MARKERS = pd.DataFrame({"chromosome": np.repeat(["1", "2"], 15), "position": np.tile(np.arange(1, 16) * 100, 2)})


def linked(size, seed):
    rng = np.random.default_rng(seed)
    haplotypes = np.cumsum(rng.random((2, size, 30)) < rng.uniform(0.05, 0.4, 30), axis=2) % 2
    return np.where(rng.random((size, 30)) < 0.05, nan, haplotypes.sum(axis=0))


def filled(dosages):
    return np.where(np.isnan(dosages), np.nanmean(dosages, axis=0), dosages)


@pytest.fixture(scope="module")
def dosages():
    return {"a": linked(70, 1), "b": linked(45, 2), "c": linked(20, 3)}


@pytest.fixture(scope="module")
def groups(dosages):
    return {name: ss.Genotypes(values, markers=MARKERS) for name, values in dosages.items()}


def test_hudsons_fst_by_hand():
    """p = 3/4 and 1/4 among four alleles each: (1/4 - 1/16 - 1/16) / (10/16). Then a fixed difference, and none."""
    groups = {"a": ss.Genotypes([[2, 2, 0, 1], [1, 2, 0, 0]]), "b": ss.Genotypes([[0, 0, 0, nan], [1, 0, 0, nan]])}
    assert_allclose(popgen.marker_fst(groups, estimator="hudson"), [0.2, 1, nan, nan])
    assert_allclose(popgen.marker_fst(groups)[1:], [1, nan, nan])
    assert popgen.fst(groups) == pytest.approx((1 / 8 + 1) / (10 / 16 + 1))


def test_weir_and_cockerhams_fst_is_an_analysis_of_variance_of_alleles(dosages, groups):
    def anova(marker):
        parts = [values[np.isfinite(values[:, marker]), marker] / 2 for values in dosages.values()]
        sizes, everyone = np.array([len(part) for part in parts]), np.concatenate(parts)
        populations = sum(2 * len(part) * (part.mean() - everyone.mean()) ** 2 for part in parts) / 2
        individuals = sum(2 * ((part - part.mean()) ** 2).sum() for part in parts) / (sizes.sum() - 3)
        alleles, n_c = np.mean(everyone == 0.5) / 2, (sizes.sum() - sizes @ sizes / sizes.sum()) / 2
        return (populations - individuals) / (populations + (n_c - 1) * individuals + n_c * alleles)

    assert_allclose(popgen.marker_fst(groups), [anova(marker) for marker in range(30)], atol=1e-12)


def test_ld_curves(dosages, groups):
    first, second = np.array([(i, j) for i in range(30) for j in range(i + 1, min(i + 5, 30)) if i // 15 == j // 15]).T
    r = pd.DataFrame({name: pd.DataFrame(values).corr().to_numpy()[first, second] for name, values in dosages.items()})
    assert_allclose(popgen.ld_pairs(groups["a"], max_distance=450)["r"], r["a"])
    assert popgen.adjacent_r2(groups["a"]) == pytest.approx((r["a"][second == first + 1] ** 2).mean())
    classes, options = np.where(second - first <= 2, 112.5, 337.5), {"max_distance": 450, "bins": 2, "min_maf": 0}
    decay = popgen.ld_decay(groups, **options)
    assert decay.index.tolist() == [112.5, 337.5]
    assert_allclose(decay, (r**2).groupby(classes).mean())
    for signed, table in ((True, r), (False, r**2)):
        expected = [part["a"].corr(part["c"]) for _, part in table.groupby(classes)]
        assert_allclose(popgen.ld_consistency(groups, signed=signed, **options)["a-c"], expected)


def test_a_wrong_call_at_a_fixed_marker_does_not_dilute_ld():
    """Two markers in complete LD, beside one that varies in a single call."""
    calls = np.column_stack([np.arange(30) % 3, np.arange(30) % 3, np.arange(30) == 1])
    groups = {"a": ss.Genotypes(calls, markers=MARKERS[:3])}
    assert_allclose(popgen.ld_decay(groups, bins=1), 1)
    assert_allclose(popgen.ld_decay(groups, bins=1, min_maf=0), 1 / 3)


def test_linkage_across_each_gap(dosages, groups):
    r2 = np.tril(np.triu(pd.DataFrame(dosages["a"]).corr() ** 2, 1), 3)
    assert_allclose(linkage_across(groups["a"], 3), [r2[:gap, gap:].sum() for gap in range(30)], atol=1e-12)


def test_markers_of_unknown_position_are_not_neighbours(dosages):
    genotypes = ss.Genotypes(dosages["a"], markers=MARKERS.assign(position=[5, 9] + [0] * 28))
    assert popgen.ld_pairs(genotypes)[["first", "second", "distance"]].to_numpy().tolist() == [["0", "1", 4]]


@pytest.mark.parametrize("size", [60, 1100], ids=["dense", "iterative"])
@pytest.mark.parametrize("standardise", [True, False])
def test_pca_is_a_singular_value_decomposition(size, standardise):
    dosages = linked(size, 4)
    p = np.nanmean(dosages, axis=0) / 2
    z = (filled(dosages) - 2 * p) / (np.sqrt(2 * p * (1 - p)) if standardise else 1)
    vectors, values, _ = np.linalg.svd(z, full_matrices=False)
    scores, explained = popgen.pca(ss.Genotypes(dosages), 3, standardise=standardise)
    assert_allclose(np.abs(scores), np.abs(vectors[:, :3]), atol=1e-4)
    assert_allclose(explained, values[:3] ** 2 / (z**2).sum(), rtol=1e-4)


def test_mean_distance(dosages, groups):
    x = filled(dosages["a"])
    distances = popgen.mean_distance(groups["a"], range(69, 9, -1), to=range(10))
    assert_allclose(distances, cdist(x[:9:-1], x[:10]).mean(axis=1), rtol=1e-5)


def test_faults_are_refused(dosages, groups):
    calls = {
        "needs 2 genotyped populations": lambda: popgen.fst(groups, ["a"]),
        "population 'z' is unknown": lambda: popgen.fst(groups, ["a", "z"]),
        "estimator 'nei'": lambda: popgen.fst(groups, estimator="nei"),
        "differ in markers": lambda: popgen.fst({"a": groups["a"], "b": groups["b"].select(np.arange(30)[::-1])}),
        "needs marker positions": lambda: popgen.ld_pairs(ss.Genotypes(dosages["a"])),
        "no two markers lie within": lambda: popgen.ld_consistency(groups, max_distance=10),
        "min_maf = 5": lambda: popgen.ld_decay(groups, min_maf=5),
        "components = 20": lambda: popgen.pca(groups["c"], 20),
    }
    for message, call in calls.items():
        with pytest.raises(ss.InputError, match=message):
            call()
