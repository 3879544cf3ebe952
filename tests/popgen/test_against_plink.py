"""PLINK's results on the sheep and rice data, to the six digits that it prints.

With the family id as population, they come from PLINK 1.90 (``--family --fst``; ``--r --keep-allele-order --ld-window
99999 --ld-window-kb 100``, which lists the pairs with r² of 0.2 or more) and PLINK 2.00a3.5 (``--fst POP
method=hudson``, for the first two populations; ``--pca 3 meanimpute``).
"""

from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose

from simstudy import popgen
from simstudy.io.genotypes import read_genotypes

PLINK = {
    "sheep_kijas2016/sheep.ped": SimpleNamespace(
        marker_fst=[0.106403, 0.0175331, 0.00901379],
        valid=4751,
        mean=0.14063,
        weighted=0.168058,
        hudson=0.164759,
        eigenvalues=[17.0821, 5.23085, 4.95854],
        scores=[[-0.0637434, -0.0295632, -0.0158621], [-0.0705842, 0.0254937, -0.0764063]],
        r={("s47174.1", "s30876.1"): -0.672239, ("s64949.1", "s34805.1"): 0.707375},
        strongest=(1847, 0.452625),
    ),
    "rice44k_zhao2011/genotypes.bed": SimpleNamespace(
        marker_fst=[0.602061, 0.605814, 0.737887],
        valid=33513,
        mean=0.57291,
        weighted=0.618206,
        hudson=0.411472,
        eigenvalues=[260.614, 75.7061, 45.1474],
        scores=[[-0.0515552, 0.00447444, -0.0843937], [0.0735221, -0.084561, -0.0120933]],
        r={("id1000001", "id1000005"): 0.665752, ("id1000001", "id1000007"): 0.600613},
        strongest=(297544, 0.589763),
    ),
}


@pytest.fixture(scope="module", params=PLINK)
def case(request, shared):
    reading = read_genotypes([shared / request.param])
    family = reading.family["family"]
    groups = {name: reading.genotypes.take((family == name).to_numpy()) for name in sorted(family.unique())}
    return reading.genotypes, groups, PLINK[request.param]


def test_fst(case):
    _, groups, plink = case
    fst = popgen.marker_fst(groups)
    assert fst.count() == plink.valid
    assert_allclose([*fst[:3], fst.mean()], [*plink.marker_fst, plink.mean], atol=1e-6)
    assert popgen.fst(groups, estimator="weir_cockerham") == pytest.approx(plink.weighted, abs=1e-6)
    assert popgen.fst(groups, list(groups)[:2]) == pytest.approx(plink.hudson, abs=1e-6)


def test_pca(case):
    genotypes, _, plink = case
    scores, explained = popgen.pca(genotypes, 3)
    assert_allclose(scores[:2] * np.sign(scores.iloc[0] * plink.scores[0]), plink.scores, atol=2e-6)
    assert_allclose(explained / explained.iloc[0], np.divide(plink.eigenvalues, plink.eigenvalues[0]), rtol=1e-5)


def test_r(case):
    """`strongest` is the number and mean r² of the listed pairs above 0.2001, which leaves out ties at 0.2."""
    genotypes, _, plink = case
    r = popgen.ld_pairs(genotypes, max_distance=1e5).set_index(["first", "second"])["r"]
    assert_allclose(r[list(plink.r)], list(plink.r.values()), atol=1e-6)
    r2 = r[r**2 > 0.2001] ** 2
    assert (len(r2), r2.mean()) == pytest.approx(plink.strongest, abs=1e-6)
