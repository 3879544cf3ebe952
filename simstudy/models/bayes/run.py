"""Running a chain for a fixed length, or until its predictions are precise."""

from dataclasses import dataclass
from itertools import combinations, pairwise

import numpy as np

from simstudy.data.crossproduct import Centred
from simstudy.models.bayes.chain import Chain, refresh
from simstudy.models.bayes.diagnostics import Series, effective_size, relative_error, split_r_hat
from simstudy.models.bayes.priors import FIXED
from simstudy.models.bayes.sampler import BINS, Sums, advance

_BATCH = 25
#: No chain of free length stops before it has this many batches: fewer would flatter its error.
_LEAST_BATCHES = 32
MOST_R_HAT = 1.1


@dataclass(frozen=True, eq=False)
class Posterior:
    """Means over the kept samples, and diagnostics per population."""

    effects: np.ndarray
    #: The means of `sampler.keep`'s trace.
    means: np.ndarray
    #: Pairs x blocks x (mean, lower, upper).
    correlations: np.ndarray
    iterations: int
    effective_size: np.ndarray
    r_hat: np.ndarray
    error: np.ndarray


def _diagnose(traces: Series, batches: Series, watched: list[Centred], known_residual: bool) -> np.ndarray:
    """Effective size, R-hat and relative error, by population. Too short a chain has NaN."""
    out, p = np.full((3, len(watched)), np.nan), len(watched)
    rows, ends = np.array(traces.rows), np.cumsum([z.shape[0] for z in watched])
    with np.errstate(invalid="ignore", divide="ignore"):
        for a in range(p):
            if len(rows) >= 8:
                pairs = [2 * p + k for k, pair in enumerate(combinations(range(p), 2)) if a in pair]
                columns = rows.T[[p + a, *pairs] + ([] if known_residual else [a])]
                out[:2, a] = min(map(effective_size, columns)), max(map(split_r_hat, columns))
            if len(batches.rows) >= 4:
                out[2, a] = relative_error(np.split(np.array(batches.rows), ends, axis=1)[a])
    return out


def _interval(histogram: np.ndarray, share: float) -> np.ndarray:
    cumulative = np.cumsum(histogram, axis=-1, dtype=np.int32)
    wanted = share * cumulative[..., -1:]
    place = np.argmax(cumulative >= wanted, axis=-1, keepdims=True)
    beyond = (np.take_along_axis(cumulative, place, -1) - wanted) / np.take_along_axis(histogram, place, -1)
    return ((place + 1 - beyond) * 2 / BINS - 1)[..., 0]


def run(
    chain: Chain,
    watched: list[Centred],
    rng: np.random.Generator,
    *,
    burn_in: int,
    thin: int,
    iterations: int,
    tolerance: float | None,
) -> Posterior:
    """Run `iterations`, or stop sooner once the predictions of the `watched` individuals are within `tolerance`."""
    order = (0,) * len(watched)
    shape = len(list(combinations(order, 2))), len(chain.effect_prior.precision)
    sums = Sums(np.zeros_like(chain.effects), np.zeros(shape), np.zeros((*shape, BINS), np.int32))
    traces, batches, totals = Series(4096, average=False), Series(40, average=True), np.zeros(2 * len(order) + shape[0])
    known_residual = chain.residual_prior.kind == FIXED
    # Python sees Ctrl-C only between calls, so each is kept to about a quarter of a second.
    stride = int(np.clip(4e9 / (len(chain.effects) * (len(chain.y) + 2000 * len(order))), 1, 1000))
    batch = thin * max(1, _BATCH // thin)
    done, kept, previous = 0, 0, np.zeros(1)
    while done < iterations:
        stop = min(iterations, done + batch, burn_in if done < burn_in else iterations)
        cuts = [k for k in range(done, stop) if k == done or k % _BATCH % stride == 0]
        for first, last in pairwise([*cuts, stop]):
            if first % _BATCH == 0:  # at fixed iterations, so that burn-in and thinning change no draw
                refresh(chain)
            numbers = np.arange(first, last) + 1
            wanted = (numbers > burn_in) & ((numbers - burn_in) % thin == 0)
            rows = np.empty((wanted.sum(), len(totals)))
            advance(rng, chain, sums, wanted, rows, order)
            for row in rows:
                traces.add(row)
            kept, totals = kept + len(rows), totals + rows.sum(axis=0)
        whole, done = done >= burn_in and stop - done == batch, stop
        if whole:
            now = np.concatenate([z.dot(sums.effects[:, [a]])[:, 0] for a, z in enumerate(watched)])
            batches.add(now - previous)
            previous, count = now, (done - burn_in) // batch
            if tolerance and count >= _LEAST_BATCHES and count % 8 == 0:
                _, r_hat, error = _diagnose(traces, batches, watched, known_residual)
                if (error <= tolerance).all() and (r_hat <= (1 + MOST_R_HAT) / 2).all():
                    break
    bounds = [_interval(sums.histogram, share) for share in (0.025, 0.975)]
    correlations = np.stack([sums.correlations / kept, *bounds], axis=-1)
    size, r_hat, error = _diagnose(traces, batches, watched, known_residual)
    return Posterior(sums.effects / kept, totals / kept, correlations, done, size, r_hat, error)
