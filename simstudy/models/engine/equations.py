"""Kernels for Henderson's equations on a pedigree, never formed.

Unknowns are rows of one array: each individual's channels, then the other effects. `channels` and `columns` are tuples
whose lengths alone matter: numba compiles for each length, and so unrolls the small loops.
"""

import numpy as np

from simstudy.data.kernel import vector_kernel


@vector_kernel
def pedigree_product(
    parents: np.ndarray,
    precision: np.ndarray,
    genetic: np.ndarray,
    x: np.ndarray,
    out: np.ndarray,
    channels: tuple,
    columns: tuple,
) -> None:
    """out = (A⁻¹ ⊗ `genetic`) x on the individuals' rows. A⁻¹ is a sum over Mendelian sampling terms."""
    t, k = len(channels), len(columns)
    xs, os = x.reshape(-1), out.reshape(-1)
    term, pulled = np.empty(t * k), np.empty(t * k)
    for i in range(len(parents)):
        own = np.uint64(i * t * k)
        for e in range(np.uint64(t * k)):
            term[e] = xs[own + e]
        for side in range(2):
            if parents[i, side] >= 0:
                parent = np.uint64(parents[i, side] * t * k)
                for e in range(np.uint64(t * k)):
                    term[e] -= xs[parent + e] / 2
        for a in range(t):
            for c in range(k):
                total = 0.0
                for b in range(t):
                    total += genetic[a, b] * term[b * k + c]
                pulled[a * k + c] = total * precision[i]
        for e in range(np.uint64(t * k)):
            os[own + e] = pulled[e]
        for side in range(2):
            if parents[i, side] >= 0:
                parent = np.uint64(parents[i, side] * t * k)
                for e in range(np.uint64(t * k)):
                    os[parent + e] -= pulled[e] / 2


@vector_kernel
def record_product(
    design: tuple, residual: tuple, y: np.ndarray, x: np.ndarray, out: np.ndarray, channels: tuple, columns: tuple
) -> None:
    """Add W'R⁻¹W x to `out`. Given records `y`, add W'R⁻¹(y - W x) instead and overwrite `y` with R⁻¹(y - W x)."""
    (starts, unknowns, entries), (inverses, pattern, weights) = design, residual
    t, k = len(channels), len(columns)
    xs, os, ys = x.reshape(-1), out.reshape(-1), y.reshape(-1)
    fitted, weighted = np.empty(t * k), np.empty(k)
    for i in range(len(weights)):
        fitted[:] = 0
        for a in range(t):
            for entry in range(starts[i * t + a], starts[i * t + a + 1]):
                row = np.uint64(unknowns[entry] * k)
                for c in range(np.uint64(k)):
                    fitted[np.uint64(a * k) + c] += entries[entry] * xs[row + c]
        if len(ys):
            for e in range(t * k):
                fitted[e] = ys[i * t * k + e] - fitted[e]
        for a in range(t):
            for c in range(k):
                total = 0.0
                for b in range(t):
                    total += inverses[pattern[i], a, b] * fitted[b * k + c]
                weighted[c] = total * weights[i]
            if len(ys):
                for c in range(k):
                    ys[(i * t + a) * k + c] = weighted[c]
            for entry in range(starts[i * t + a], starts[i * t + a + 1]):
                row = np.uint64(unknowns[entry] * k)
                for c in range(np.uint64(k)):
                    os[row + c] += entries[entry] * weighted[c]


@vector_kernel
def eliminate(
    parents: np.ndarray, precision: np.ndarray, genetic: np.ndarray, known: np.ndarray, channels: tuple
) -> np.ndarray:
    """An incomplete factorisation that follows the pedigree, youngest first, and drops only the link between mates.

    `known` comes in as the precision of each individual's own records, and leaves as its inverse pivot. The result is
    the matrix by which each individual follows its parent average.
    """
    t = len(channels)
    follows, pivot = np.empty_like(known), np.empty((t, t))
    for i in range(len(parents) - 1, -1, -1):
        for a in range(t):
            for b in range(t):
                pivot[a, b] = known[i, a, b] + precision[i] * genetic[a, b]
        for p in range(t):  # Gauss-Jordan, in place
            scale = 1 / pivot[p, p]
            pivot[p, p] = 1
            for b in range(t):
                pivot[p, b] *= scale
            for a in range(t):
                if a != p:
                    factor, pivot[a, p] = pivot[a, p], 0
                    for b in range(t):
                        pivot[a, b] -= factor * pivot[p, b]
        for a in range(t):
            for b in range(t):
                total = 0.0
                for c in range(t):
                    total += pivot[a, c] * genetic[c, b]
                follows[i, a, b] = total * precision[i]
        for a in range(t):
            for b in range(t):
                passed = 0.0
                for c in range(t):
                    passed += known[i, a, c] * follows[i, c, b] / 4
                for side in range(2):
                    if parents[i, side] >= 0:
                        known[parents[i, side], a, b] += passed * (2 if parents[i, 0] == parents[i, 1] else 1)
        for a in range(t):
            for b in range(t):
                known[i, a, b] = (pivot[a, b] + pivot[b, a]) / 2
    return follows


@vector_kernel
def precondition(
    parents: np.ndarray, pivots: np.ndarray, follows: np.ndarray, x: np.ndarray, channels: tuple, columns: tuple
) -> None:
    """Solve with the incomplete factorisation, in place."""
    t, k = len(channels), len(columns)
    xs, average, new = x.reshape(-1), np.empty(t * k), np.empty(t * k)
    for i in range(len(parents) - 1, -1, -1):
        own = np.uint64(i * t * k)
        for a in range(t):
            for c in range(k):
                total = 0.0
                for b in range(t):
                    total += follows[i, b, a] * xs[own + np.uint64(b * k + c)]
                new[a * k + c] = total / 2
        for side in range(2):
            if parents[i, side] >= 0:
                parent = np.uint64(parents[i, side] * t * k)
                for e in range(np.uint64(t * k)):
                    xs[parent + e] += new[e]
    for i in range(len(parents)):
        own = np.uint64(i * t * k)
        average[:] = 0
        for side in range(2):
            if parents[i, side] >= 0:
                parent = np.uint64(parents[i, side] * t * k)
                for e in range(np.uint64(t * k)):
                    average[e] += xs[parent + e] / 2
        for a in range(t):
            for c in range(k):
                total = 0.0
                for b in range(t):
                    total += pivots[i, a, b] * xs[own + np.uint64(b * k + c)] + follows[i, a, b] * average[b * k + c]
                new[a * k + c] = total
        for e in range(np.uint64(t * k)):
            xs[own + e] = new[e]


@vector_kernel
def column_dots(x: np.ndarray, y: np.ndarray, columns: tuple) -> np.ndarray:
    k, xs, ys = len(columns), x.reshape(-1), y.reshape(-1)
    out = np.zeros(k)
    for i in range(len(x)):
        for c in range(k):
            out[c] += xs[i * k + c] * ys[i * k + c]
    return out


@vector_kernel
def combine(x: np.ndarray, keep: np.ndarray, y: np.ndarray, add: np.ndarray, columns: tuple) -> None:
    """x = keep x + add y, with a pair of factors for each column."""
    k, xs, ys = len(columns), x.reshape(-1), y.reshape(-1)
    for i in range(len(x)):
        for c in range(k):
            xs[i * k + c] = keep[c] * xs[i * k + c] + add[c] * ys[i * k + c]
