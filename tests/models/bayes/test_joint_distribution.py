"""Geweke's (2004) test: a chain that alternates one iteration with fresh records must reproduce the prior.

The prior and the records are drawn here with SciPy and dense algebra, and share no code with the sampler.
"""

from dataclasses import dataclass, replace

import numpy as np
import pytest
from bayes_data import dataset, dense
from scipy import linalg, stats

from simstudy.models.bayes.chain import start
from simstudy.models.bayes.groups import groups_of
from simstudy.models.bayes.priors import HUANG_WAND, INVERSE_WISHART, MULDER_PERICCHI, Mixture, Prior, covariances
from simstudy.models.bayes.sampler import step

#: More than one word of markers. Few records keep the chain's autocorrelation short.
MARKERS, SIZES, ROUNDS, BATCHES = 18, (9, 8, 8), 25_000, 40
#: Two-sided 1e-5 for each of some 200 comparisons, with a variance estimated from the batches.
LIMIT = stats.t.isf(5e-6, BATCHES - 1)


@dataclass(frozen=True)
class Case:
    populations: int = 1
    block: int = MARKERS
    kind: int = INVERSE_WISHART
    df: float = 6.0
    residual_df: float = 6.0
    sizes: tuple = (1.0,)
    #: Dirichlet counts, or the shares themselves if they sum to 1.
    counts: tuple = (1.0,)
    #: The chance that a block is redrawn; blocks this small would never be.
    redraws: float = 0.7
    scattered: bool = False

    @property
    def blocks(self):
        together = np.arange(MARKERS) // self.block
        return np.random.default_rng(0).permutation(together) if self.scattered else together

    @property
    def scale(self):
        return 0.3 * np.eye(self.populations) + 0.1

    @property
    def sampled(self):
        return sum(self.counts) > 1.001


def wishart(rng, df, scale):
    p, root = scale.shape[-1], np.linalg.cholesky(scale)
    unit = stats.wishart.rvs(df, np.eye(p), scale.size // p**2, rng).reshape(scale.shape)
    return root @ unit @ root.swapaxes(-1, -2)


def prior_precisions(rng, kind, df, scale, shape):
    """Draws of G⁻¹ and of its scale. Huang and Wand's prior has ν = 2 and, here, A = 0.3."""
    p, scale = len(scale), np.broadcast_to(scale, (*shape, *scale.shape))
    if kind == HUANG_WAND:
        df, scale = p + 1, 4 / stats.invgamma.rvs(0.5, scale=0.3**-2, size=(*shape, p, 1), random_state=rng) * np.eye(p)
    elif kind == MULDER_PERICCHI:
        scale = wishart(rng, p, scale / p)
    return wishart(rng, df, np.linalg.inv(scale)), scale


def prior_draws(rng, case, count):
    p = case.populations
    precision, scale = prior_precisions(rng, case.kind, case.df, case.scale, (count, case.blocks.max() + 1))
    weights, _ = prior_precisions(rng, case.kind, case.residual_df, np.full((1, 1), 12.0), (count, p))
    shares = rng.dirichlet(case.counts, count) if case.sampled else np.tile(case.counts, (count, 1))
    classes = (rng.random((count, MARKERS, 1)) > shares.cumsum(axis=1)[:, None, :-1]).sum(axis=2)
    normal = np.linalg.cholesky(np.linalg.inv(precision))[:, case.blocks] @ rng.normal(size=(count, MARKERS, p, 1))
    return normal[..., 0] * np.sqrt(case.sizes)[classes, None], precision, scale, weights[..., 0, 0], shares


def features(case, designs, effects, precision, scale, weights, shares, records):
    """Light-tailed functions of the parameters, some of them jointly with the records."""
    covariance, p = np.linalg.inv(precision), case.populations
    spread = np.sqrt(np.diagonal(covariance, axis1=2, axis2=3))
    distance = np.einsum("rja,rjab,rjb->rj", effects, precision[:, case.blocks], effects)
    found = {"distance": np.log1p(distance).mean(axis=1), "last marker": np.log1p(distance[:, -1])}
    found["zero"] = (effects == 0).mean(axis=(1, 2))
    for a, (z, y) in enumerate(zip(designs, records, strict=True)):
        fit = effects[:, :, a] @ z.T
        found[f"spread {a}"] = np.log(spread[:, :, a]).mean(axis=1)
        found[f"spread {a} squared"] = np.square(np.log(spread[:, :, a] / 0.25)).mean(axis=1)
        found[f"scale {a}"] = np.log(scale[:, :, a, a]).mean(axis=1).round(9)
        found[f"residual {a}"] = np.log(weights[:, a])
        found[f"misfit {a}"] = np.log(np.square(y - fit).sum(axis=1) * weights[:, a])
        found[f"agreement {a}"] = np.tanh((fit * (y - fit)).sum(axis=1) * weights[:, a])
    for a, b in zip(*np.triu_indices(p, 1), strict=True):
        correlation = covariance[:, :, a, b] / spread[:, :, a] / spread[:, :, b]
        found[f"correlation {a}{b}"] = correlation.mean(axis=1)
        found[f"correlation {a}{b} squared"] = np.square(correlation).mean(axis=1)
    return found | {f"share {k}": share for k, share in enumerate(shares.T)}


def z_scores(case, believed=None):
    """The sampler is given the prior `believed`."""
    rng, p, believed = np.random.default_rng(1), case.populations, believed or case
    data, _ = dataset(2, SIZES[:p], MARKERS, missing=0.3)
    projections, designs = [], []
    for name in data.populations:
        _, x, z, _ = dense(data, name)
        projections.append(np.eye(len(x)) - x @ linalg.pinv(x))
        designs.append(projections[-1] @ z)
    scale, residual = np.tile(believed.scale, (case.blocks.max() + 1, 1, 1)), np.full((p, 1, 1), 12.0)
    counts = np.array(believed.counts)
    prior = Prior(
        case.blocks,
        covariances(case.kind, believed.df, scale / 5, scale, 0.3),
        covariances(case.kind, believed.residual_df, residual / 5, residual, 0.3),
        Mixture(np.array(believed.sizes), counts / counts.sum(), counts if case.sampled else np.empty(0)),
    )
    chain = start(groups_of(data, "y", ["herd"], True)[0], prior)
    chain.blocks.chance[:] = case.redraws
    weights = chain.residual_prior.precision[:, 0, 0]
    state = chain.effects, chain.effect_prior.precision, chain.effect_prior.scale, weights, chain.mixture.shares
    places = [slice(first, first + len(z)) for first, z in zip(chain.markers.starts, designs, strict=False)]
    visited = []
    for _ in range(ROUNDS + 500):
        for a, place in enumerate(places):
            noise = projections[a] @ rng.normal(0, weights[a] ** -0.5, len(designs[a]))
            chain.y[place], chain.residuals[place] = designs[a] @ chain.effects[:, a] + noise, noise
        step(rng, chain, (0,) * p)
        visited.append([part.copy() for part in (*state, chain.y, chain.residuals)])
    *parameters, y, residuals = (np.array(part) for part in zip(*visited[500:], strict=True))
    for a, place in enumerate(places):
        drift = (y - residuals)[:, place] - parameters[0][:, :, a] @ designs[a].T
        assert (np.abs(drift).max(axis=1) < 1e-3 * np.abs(y).max(axis=1)).all()
    sampled = features(case, designs, *parameters, [y[:, place] for place in places])

    drawn = prior_draws(rng, case, ROUNDS)
    records = [
        drawn[0][:, :, a] @ z.T + rng.normal(size=(ROUNDS, len(z))) @ projections[a] / np.sqrt(drawn[3][:, [a]])
        for a, z in enumerate(designs)
    ]
    scores = {}
    for name, direct in features(case, designs, *drawn, records).items():
        batches = sampled[name].reshape(BATCHES, -1).mean(axis=1)
        error = np.sqrt(batches.var(ddof=1) / BATCHES + direct.var() / ROUNDS)
        scores[name] = abs(batches.mean() - direct.mean()) / max(error, 1e-9)
    return scores


CASES = {
    "BayesRidge": Case(),
    "BayesA": Case(block=1, redraws=0),
    "BayesB": Case(block=1, sizes=(0.0, 1.0), counts=(0.7, 0.3), redraws=0),
    "BayesC": Case(sizes=(0.0, 1.0), counts=(3.0, 2.0)),
    "BayesR": Case(sizes=(0.0, 0.01, 0.1, 1.0), counts=(1.0, 1.0, 1.0, 1.0)),
    "one breed, HIW-WI": Case(block=7, kind=MULDER_PERICCHI),
    "two breeds, IW": Case(2, block=7, df=3.0),
    "two breeds, IW, whole genome": Case(2),
    "two breeds, HIW-IG": Case(2, block=7, kind=HUANG_WAND),
    "two breeds, HIW-WI": Case(2, block=7, kind=MULDER_PERICCHI),
    "two breeds, HIW-WI, whole genome": Case(2, kind=MULDER_PERICCHI),
    "three breeds, IW, scattered blocks": Case(3, block=9, df=4.0, scattered=True),
    "three breeds, IW, whole genome": Case(3, df=4.0),
}


@pytest.mark.parametrize("name", CASES)
def test_the_sampler_reproduces_its_prior(name):
    scores = z_scores(CASES[name])
    assert all(score < LIMIT for score in scores.values()), scores


@pytest.mark.parametrize(
    ("name", "fault"),
    [("BayesRidge", {"residual_df": 7.0}), ("BayesC", {"counts": (2.0, 2.0)}), ("two breeds, IW", {"df": 4.0})],
)
def test_a_conditional_that_is_off_by_one_is_caught(name, fault):
    assert max(z_scores(CASES[name], replace(CASES[name], **fault)).values()) > LIMIT
