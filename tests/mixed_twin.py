"""Slow, plain versions of the mixed models, and random small problems to compare them on."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
from scipy.linalg import block_diag
from scipy.optimize import minimize

import simstudy as ss


def tabular(parents):
    """A by the tabular method; -1 is an unknown parent."""
    a = np.zeros((len(parents) + 1,) * 2)
    for i, (sire, dam) in enumerate(parents):
        a[i, :i] = a[:i, i] = (a[sire, :i] + a[dam, :i]) / 2
        a[i, i] = 1 + a[sire, dam] / 2
    return a[:-1, :-1]


def vanraden(dosages, weights=1.0):
    p = np.nanmean(dosages, axis=0) / 2
    z = np.nan_to_num(dosages - 2 * p)
    return (z * weights) @ z.T / np.sum(2 * p * (1 - p) * weights)


def single_step(a, g, genotyped, blend=0.05, tune=True):
    """H from its inverse (Aguilar et al. 2010)."""
    block = np.ix_(genotyped, genotyped)
    g, off = (1 - blend) * g + blend * a[block], ~np.eye(len(g), dtype=bool)
    if tune:
        shift, scale = np.linalg.solve(
            [[1, g.diagonal().mean()], [1, g[off].mean()]], [a[block].diagonal().mean(), a[block][off].mean()]
        )
        g = shift + scale * g
    inverse = np.linalg.inv(a)
    inverse[block] += np.linalg.inv(g) - np.linalg.inv(a[block])
    return np.linalg.inv(inverse)


class Twin:
    """y is individuals x traits with NaN; `kernels` has a matrix per component, genetic first and residual last."""

    def __init__(self, y, kernels, x=None):
        x = np.ones((len(y), 1)) if x is None else x
        self.shape, self.kernels, self.seen = y.shape, kernels, np.isfinite(y.T.ravel())
        self.y = y.T.ravel()[self.seen]
        u, s, _ = np.linalg.svd(block_diag(*[x] * y.shape[1])[self.seen])
        #: Error contrasts, which is how REML is defined.
        self.contrasts = u[:, (s > 1e-9 * s[0]).sum() :]

    def _covariance(self, variances):
        v = sum(np.kron(theta, k) for theta, k in zip(variances, self.kernels, strict=True))
        return self.contrasts.T @ v[np.ix_(self.seen, self.seen)] @ self.contrasts

    def projection(self, variances):
        return self.contrasts @ np.linalg.solve(self._covariance(variances), self.contrasts.T)

    def likelihood(self, variances):
        v, y = self._covariance(variances), self.contrasts.T @ self.y
        return -(np.linalg.slogdet(v)[1] + y @ np.linalg.solve(v, y)) / 2

    def gradient(self, variances):
        """By each entry of each matrix."""
        p, (size, traits) = self.projection(variances), self.shape
        whole = np.zeros((size * traits,) * 2)
        whole[np.ix_(self.seen, self.seen)] = np.outer(p @ self.y, p @ self.y) - p
        return np.einsum("aibj,cij->cab", whole.reshape(traits, size, traits, size), self.kernels) / 2

    def blup(self, variances):
        """Values and reliabilities, individuals x traits."""
        prior, p = np.kron(variances[0], self.kernels[0]), self.projection(variances)
        links = prior[:, self.seen]
        values, explained = links @ p @ self.y, ((links @ p) * links).sum(axis=1)
        return values.reshape(self.shape[::-1]).T, (explained / prior.diagonal()).reshape(self.shape[::-1]).T

    def reml(self, start):
        """A general-purpose optimiser on square roots of the matrices."""

        def loss(flat):
            roots = flat.reshape(np.shape(start))
            variances = roots @ roots.swapaxes(1, 2)
            return -self.likelihood(variances), -2 * (self.gradient(variances) @ roots).ravel()

        best = minimize(loss, np.linalg.cholesky(start).ravel(), jac=True, method="BFGS", options={"gtol": 1e-6})
        roots = best.x.reshape(np.shape(start))
        return roots @ roots.swapaxes(1, 2)


def random_parents(rng, size, founders=12, unknown=0.1):
    """Overlapping generations with inbreeding, some selfing and some unknown parents."""
    parents = np.full((size, 2), -1)
    for i in range(founders, size):
        parents[i] = np.where(rng.random(2) < unknown, -1, rng.integers(max(0, i - 40), i, 2))
    return parents


def drop_genes(rng, parents, markers):
    frequencies = rng.uniform(0.2, 0.8, markers)
    genes = np.zeros((len(parents), 2, markers))
    for i, pair in enumerate(parents):
        for side, parent in enumerate(pair):
            inherited = genes[parent, rng.integers(0, 2, markers), np.arange(markers)]
            genes[i, side] = rng.random(markers) < frequencies if parent < 0 else inherited
    return genes.sum(axis=1)


def root(matrix):
    values, vectors = np.linalg.eigh(matrix)
    return vectors * np.sqrt(np.maximum(values, 0))


def draw(rng, kernels, variances):
    parts = zip(kernels, variances, strict=True)
    return sum(root(k) @ rng.standard_normal((len(k), len(theta))) @ root(theta).T for k, theta in parts)


def equicorrelated(traits, variance, correlation):
    return variance * (correlation + (1 - correlation) * np.eye(traits))


def dataset(y, dosages=None, parents=None, genotyped=None, **columns):
    """Individual i has the id "i<i>", and trait k the name "t<k>"."""
    ids = np.array([f"i{i}" for i in range(len(y))])
    named = np.append(ids, "0")
    return ss.Dataset(
        phenotypes=pd.DataFrame(y, ids).rename(columns="t{}".format),
        genotypes=None if dosages is None else pd.DataFrame(dosages, ids if genotyped is None else ids[genotyped]),
        pedigree=None if parents is None else pd.DataFrame(named[parents], ids, ["sire", "dam"]),
        individuals=pd.DataFrame(columns, ids),
    )


def family(seed, size=80, markers=200):
    """A pedigree with genotypes, its A and G, and the generator to go on drawing from."""
    rng = np.random.default_rng(seed)
    parents = random_parents(rng, size, min(12, size // 2))
    dosages = drop_genes(rng, parents, markers)
    dosages = dosages[:, dosages.std(axis=0) > 0]
    return SimpleNamespace(rng=rng, parents=parents, dosages=dosages, a=tabular(parents), g=vanraden(dosages))


def covariances(prediction):
    return np.array([prediction.genetic_covariance, prediction.residual_covariance])
