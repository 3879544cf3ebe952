"""The Gibbs sampler.

In population l, y = X b + Z a_l + e. Marker j's effects across populations are N(0, γ G_i), G_i belonging to its block.
With one population γ may come from a mixture of classes, the first of which is 0; otherwise it is 1.
"""

from typing import NamedTuple

import numpy as np

from simstudy.data.kernel import inline_kernel, kernel, vector_kernel
from simstudy.models.bayes.markers import GROUP, Markers, products, subtract
from simstudy.models.bayes.priors import INVERSE_WISHART, Covariances, cholesky, draw, outer_of_solution

#: Classes of the histogram from which a block's correlation gets its interval.
BINS = 100


class Mixture(NamedTuple):
    """Each class's γ in rising order, its share of the markers, and its Dirichlet prior count (empty if fixed)."""

    sizes: np.ndarray
    shares: np.ndarray
    counts: np.ndarray


class Chain(NamedTuple):
    """The data, laid out like `markers`, and the current state."""

    markers: Markers
    y: np.ndarray
    #: An orthonormal basis of the fixed effects, one per row, and the population that each belongs to.
    basis: np.ndarray
    owner: np.ndarray
    block: np.ndarray
    effect_prior: Covariances
    residual_prior: Covariances
    mixture: Mixture
    effects: np.ndarray
    fixed_fit: np.ndarray
    residuals: np.ndarray


class Sums(NamedTuple):
    """Running totals over the kept samples."""

    effects: np.ndarray
    fixed_fit: np.ndarray
    #: Pairs of populations x blocks (x BINS): the correlation's sum and histogram.
    correlations: np.ndarray
    histogram: np.ndarray


@vector_kernel
def _moments(chain: Chain, population: int) -> tuple[float, float, float, float]:
    """Σe, e'e, g'g and g'e, where g holds the population's genetic values."""
    total = ee = gg = ge = 0.0
    start = chain.markers.starts[population]
    for i in range(np.uint64(start), np.uint64(start + chain.markers.sizes[population])):
        e = np.float64(chain.residuals[i])
        g = chain.y[i] - chain.fixed_fit[i] - e
        total, ee, gg, ge = total + e, ee + e * e, gg + g * g, ge + g * e
    return total, ee, gg, ge


@vector_kernel
def _draw_fixed(rng: np.random.Generator, chain: Chain) -> None:
    for row in range(len(chain.basis)):
        change = 0.0
        for i in range(len(chain.y)):
            change += chain.basis[row, i] * chain.residuals[i]
        change += rng.standard_normal() / np.sqrt(chain.residual_prior.precision[chain.owner[row], 0, 0])
        for i in range(len(chain.y)):
            chain.fixed_fit[i] += change * chain.basis[row, i]
            chain.residuals[i] -= change * chain.basis[row, i]


@inline_kernel
def _draw_class(
    chance: float, mixture: Mixture, odds: np.ndarray, precision: float, information: float, pull: float
) -> int:
    """A marker's class with its effect integrated out. Odds are relative to the last class, so they cannot overflow."""
    last = len(odds) - 1
    variance = 1 / (information + precision / mixture.sizes[last])
    top = pull * pull * variance / 2
    odds[0] = mixture.shares[0] * np.exp(-top)
    for k in range(1, last):
        own = 1 / (information + precision / mixture.sizes[k])
        odds[k] = odds[k - 1] + mixture.shares[k] * np.sqrt(own * precision / mixture.sizes[k]) * np.exp(
            pull * pull * own / 2 - top
        )
    chance *= odds[last - 1] + mixture.shares[last] * np.sqrt(variance * precision / mixture.sizes[last])
    chosen = 0
    for k in range(last):
        chosen += chance > odds[k]
    return chosen


@vector_kernel
def _sweep(
    rng: np.random.Generator, chain: Chain, squares: np.ndarray, counts: np.ndarray, members: np.ndarray, order: tuple
) -> None:
    """Sample every marker, and total each block's squares and count and each class's members."""
    p, markers, mixture, effects = len(order), chain.markers, chain.mixture, chain.effects
    grams, precision, residuals = markers.grams, chain.effect_prior.precision, chain.residuals
    pulls, changes = np.empty((p, GROUP), np.float32), np.empty((p, GROUP), np.float32)
    system, new, odds = np.empty((p, p)), np.empty(p), np.empty(len(mixture.sizes))
    noise, chances = np.empty((GROUP, p)), np.empty(GROUP)
    totals, weights = np.empty(p), np.empty(p)
    for a in range(p):
        totals[a], weights[a] = _moments(chain, a)[0], chain.residual_prior.precision[a, 0, 0]
    mixed = p == 1 and len(odds) > 1
    for group in range(len(markers.words)):
        for a in range(p):
            products(markers, a, group, residuals, totals[a], pulls[a])
            for k in range(GROUP):
                changes[a, k], noise[k, a] = 0, rng.standard_normal()
        for k in range(GROUP * mixed):
            chances[k] = rng.random()
        for k in range(min(GROUP, len(effects) - GROUP * group)):
            j = GROUP * group + k
            block, chosen = chain.block[j], 0
            for a in range(p):
                new[a] = (pulls[a, k] + grams[a, group, k, k] * effects[j, a]) * weights[a]
            if mixed:
                information = grams[0, group, k, k] * weights[0]
                chosen = _draw_class(chances[k], mixture, odds, precision[block, 0, 0], information, new[0])
            members[chosen] += 1
            if mixed and chosen == 0:
                new[0] = 0
            else:
                narrowing = 1 / mixture.sizes[chosen]
                for a in range(p):
                    for b in range(a + 1):
                        system[a, b] = precision[block, a, b] * narrowing
                    system[a, a] += grams[a, group, k, k] * weights[a]
                cholesky(system, order)
                for a in range(p):
                    for b in range(a):
                        new[a] -= system[a, b] * new[b]
                    new[a] *= system[a, a]
                for a in range(p - 1, -1, -1):
                    new[a] += noise[k, a]
                    for b in range(a + 1, p):
                        new[a] -= system[b, a] * new[b]
                    new[a] *= system[a, a]
                counts[block] += 1
                for a in range(p):
                    for b in range(p):
                        squares[block, a, b] += new[a] * new[b] * narrowing
            for a in range(p):
                change = np.float32(new[a] - effects[j, a])
                changes[a, k], effects[j, a] = change, new[a]
                for later in range(GROUP):
                    pulls[a, later] -= grams[a, group, k, later] * change
        for a in range(p):
            subtract(markers, a, group, changes[a], residuals)


@vector_kernel
def _rescale(rng: np.random.Generator, chain: Chain) -> None:
    """Stretch all effects and their one variance together, by Metropolis-Hastings.

    Given its effects that variance can move only by √(2 / markers) a sweep, which is what makes plain samplers slow.
    """
    prior, (_, _, gg, ge) = chain.effect_prior, _moments(chain, 0)
    if gg < 1e-8 / chain.residual_prior.precision[0, 0, 0]:
        return
    factor = 1 + ge / gg + rng.standard_normal() / np.sqrt(gg * chain.residual_prior.precision[0, 0, 0])
    odds = (
        -(prior.df + 1) * np.log(abs(factor)) - prior.scale[0, 0, 0] * prior.precision[0, 0, 0] * (factor**-2 - 1) / 2
    )
    if np.log(rng.random()) < odds:
        prior.precision[0, 0, 0] /= factor**2
        for j in range(len(chain.effects)):
            chain.effects[j, 0] *= factor
        for i in range(chain.markers.sizes[0]):
            chain.residuals[i] -= (factor - 1) * (chain.y[i] - chain.fixed_fit[i] - chain.residuals[i])


@kernel
def step(rng: np.random.Generator, chain: Chain, order: tuple) -> None:
    """One iteration: fixed effects, markers, their covariances and class shares, and residual variances."""
    p, prior, mixture = len(order), chain.effect_prior, chain.mixture
    squares, counts = np.zeros(prior.precision.shape), np.zeros(len(prior.precision))
    members = np.zeros(len(mixture.sizes))
    _draw_fixed(rng, chain)
    _sweep(rng, chain, squares, counts, members, order)
    draw(rng, prior, squares, counts, order)
    if p == 1 and len(counts) == 1 and prior.kind == INVERSE_WISHART:
        _rescale(rng, chain)
    total = 0.0
    for k in range(len(mixture.counts)):
        mixture.shares[k] = rng.standard_gamma(mixture.counts[k] + members[k])
        total += mixture.shares[k]
    for k in range(len(mixture.counts)):
        mixture.shares[k] /= total
    errors, sizes = np.empty((p, 1, 1)), np.empty(p)
    for a in range(p):
        errors[a, 0, 0], sizes[a] = _moments(chain, a)[1], chain.markers.sizes[a]
    draw(rng, chain.residual_prior, errors, sizes, (0,))


@vector_kernel
def keep(chain: Chain, sums: Sums, trace: np.ndarray, order: tuple) -> None:
    """Add the state to the totals. `trace` gets each population's residual and genetic variance, then each pair's
    correlation of marker effects."""
    p, precision = len(order), chain.effect_prior.precision
    totals, effects = sums.effects.reshape(-1), chain.effects.reshape(-1)
    for j in range(len(effects)):
        totals[j] += effects[j]
    for i in range(len(chain.y)):
        sums.fixed_fit[i] += chain.fixed_fit[i]
    pair = 0
    for a in range(p):
        trace[a], trace[p + a] = (
            1 / chain.residual_prior.precision[a, 0, 0],
            _moments(chain, a)[2] / chain.markers.sizes[a],
        )
        for b in range(a + 1, p):
            aa = ab = bb = 0.0
            for j in range(len(chain.effects)):
                first, second = effects[j * p + a], effects[j * p + b]
                aa, ab, bb = aa + first * first, ab + first * second, bb + second * second
            trace[2 * p + pair] = ab / np.sqrt(aa * bb)
            pair += 1
    factor, unit, covariance = np.empty((p, p)), np.empty((p, p)), np.empty((1, p, p))
    for block in range(len(precision) * (p > 1)):
        for a in range(p):
            for b in range(p):
                factor[a, b], unit[a, b] = precision[block, a, b], a == b
        cholesky(factor, order)
        outer_of_solution(factor, unit, covariance, 0, order)
        pair = 0
        for a in range(p):
            for b in range(a + 1, p):
                correlation = covariance[0, a, b] / np.sqrt(covariance[0, a, a] * covariance[0, b, b])
                sums.correlations[pair, block] += correlation
                sums.histogram[pair, block, max(0, min(int((correlation + 1) * BINS / 2), BINS - 1))] += 1
                pair += 1


@kernel
def advance(
    rng: np.random.Generator, chain: Chain, sums: Sums, kept: np.ndarray, traces: np.ndarray, order: tuple
) -> None:
    """One iteration per entry of the mask `kept`; those that it marks go into the totals and the rows of `traces`."""
    row = 0
    for iteration in range(len(kept)):
        step(rng, chain, order)
        if kept[iteration]:
            keep(chain, sums, traces[row], order)
            row += 1


@kernel
def refresh(chain: Chain) -> None:
    """Work the residuals out anew, before single precision lets them drift."""
    changes = np.empty(GROUP, np.float32)
    for i in range(len(chain.y)):
        chain.residuals[i] = chain.y[i] - chain.fixed_fit[i]
    for group in range(len(chain.markers.words)):
        for a in range(chain.effects.shape[1]):
            for k in range(GROUP):
                changes[k] = chain.effects[GROUP * group + k, a] if GROUP * group + k < len(chain.effects) else 0
            subtract(chain.markers, a, group, changes, chain.residuals)
