"""Average-information REML that keeps every covariance matrix positive semi-definite.

The parameter space is every matrix whose eigenvalues are at least the route's floor. Each step maximises a quadratic
model of the likelihood over that space, so the search moves along an edge as freely as inside, and can leave it again.
An estimate is on the boundary when one of its matrices has an eigenvalue on the floor.
"""

from dataclasses import dataclass

import numpy as np

from simstudy.models.engine.cone import best_step
from simstudy.models.engine.problem import Route

_MOST_STEPS = 100
#: The quadratic model is trusted once it promises less than this gain in log-likelihood.
_NEAR = 2.0
#: Until then a step that would reach an edge goes only this far, since V can be singular there.
_REACH = 0.9


@dataclass(frozen=True, eq=False)
class Estimate:
    """Covariance matrices, components x channels x channels, and how well they are known."""

    variances: np.ndarray
    #: Which entries were estimated: rows of (component, channel, channel), each pair once.
    free: np.ndarray
    #: The sampling covariance of the free entries, and the part that a stochastic route's draws add.
    covariance: np.ndarray
    monte_carlo: np.ndarray | None = None
    steps: int = 0
    converged: bool = True
    #: Per component, whether the estimate lies on the edge of the parameter space.
    boundary: tuple[bool, ...] = ()
    #: The free entries, by position, along which the likelihood is flat.
    flat: tuple[int, ...] = ()


def _directions(free: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """How the matrices change with each free entry."""
    directions = np.zeros((len(free), *shape))
    for direction, (component, a, b) in zip(directions, free, strict=True):
        direction[component, a, b] = direction[component, b, a] = 1
    return directions


def _whitened(matrices: np.ndarray, by: np.ndarray) -> np.ndarray:
    inverse = np.linalg.inv(np.linalg.cholesky(by))
    return inverse @ matrices @ inverse.swapaxes(-1, -2)


def _coordinates(entries: np.ndarray, variances: np.ndarray) -> np.ndarray:
    """From free entries to coordinates that are orthonormal relative to the total covariance.

    In the entries themselves, the information on nearly collinear traits is singular to rounding.
    """
    return np.linalg.qr(_whitened(entries, variances.sum(axis=0)).reshape(len(entries), -1).T).R


def _derivatives(route: Route, projected: np.ndarray, directions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The score under each draw of the traces, and the average information."""
    components = np.flatnonzero(directions.any(axis=(0, 2, 3))).tolist()
    spread = np.hstack([route.times(c, projected)[:, :, 0] for c in components])
    working = (spread @ directions[:, components].reshape(len(directions), spread.shape[1], -1)).transpose(1, 2, 0)
    flat = working.reshape(-1, len(directions))
    information = flat.T @ route.project(flat.reshape(working.shape)).reshape(flat.shape) / 2
    scores = (projected.ravel() @ flat - np.tensordot(route.traces(), directions, ((1, 2, 3), (1, 2, 3)))) / 2
    return scores, (information + information.T) / 2


def _definite(matrix: np.ndarray) -> np.ndarray:
    values, vectors = np.linalg.eigh(matrix)
    return vectors * np.maximum(values, 1e-13 * values[-1] + 1e-7) @ vectors.T


def _corrected(curvature: np.ndarray, moved: np.ndarray, fall: np.ndarray) -> np.ndarray:
    """A damped BFGS update by the last step. Average information alone crawls at an edge or in a wrong model."""
    expected = curvature @ moved
    ratio = moved @ fall / (moved @ expected)
    if ratio < 0.2:
        fall = expected + (fall - expected) * 0.8 / (1 - ratio)
    return curvature + np.outer(fall, fall) / (moved @ fall) - np.outer(expected, expected) / (moved @ expected)


def _visit(route: Route, variances: np.ndarray) -> tuple[float, np.ndarray]:
    """The log-likelihood (NaN if the route cannot know it), and Py."""
    determinant = route.factor(list(variances))
    projected = route.project(route.y)
    return np.nan if determinant is None else -(determinant + route.y.ravel() @ projected.ravel()) / 2, projected


def _climb(
    route: Route, variances: np.ndarray, change: np.ndarray, likelihood: float
) -> tuple[np.ndarray, float, np.ndarray] | None:
    """Halve a change until the likelihood does not fall: the new variances and their `_visit`, if there are any."""
    for halvings in range(12):
        trial = variances + change / 2**halvings
        reached, projected = _visit(route, trial)
        if not reached < likelihood - 1e-7:
            return trial, reached, projected
    return None


def reml(route: Route, start: np.ndarray, free: np.ndarray) -> Estimate:
    """Estimate the free entries, if there are any, and leave the route factored at the estimate."""
    if not len(free):
        route.factor(list(start))
        return Estimate(start, free, np.empty((0, 0)), boundary=(False,) * len(start))
    entries, varies = _directions(free, start.shape), np.isin(np.arange(len(start)), free[:, 0])
    floor = route.floor * np.eye(start.shape[1])

    def edges(variances: np.ndarray) -> np.ndarray:
        """How many eigenvalues of each estimated matrix are on the floor."""
        return (np.linalg.eigvalsh(variances) < 2 * route.floor).sum(axis=1) * varies

    variances, (likelihood, projected) = start, _visit(route, start)
    last, steps, converged = None, 0, False
    while not converged and steps < _MOST_STEPS:
        steps += 1
        forth = _coordinates(entries, variances)
        back = np.linalg.inv(forth)
        directions = np.tensordot(back.T, entries, 1)
        scores, information = _derivatives(route, projected, directions)
        place, score, curvature = forth @ variances[*free.T], scores.mean(axis=0), _definite(information)
        if last is not None:
            curvature = _definite(_corrected(curvature, place - forth @ last[0], last[1] @ back - score))
        own = variances[varies]
        slack, changes = _whitened(own - floor, own), _whitened(directions[:, varies], own)
        step = best_step(score, curvature, slack, changes, inside=place / 10)
        gain, change = score @ step - step @ curvature @ step / 2, np.tensordot(step, directions, 1)
        converged, last = gain < route.tolerance, (variances[*free.T], score @ forth) if gain < _NEAR else None
        if gain >= _NEAR and (edges(variances + change) > edges(variances)).any():
            change *= _REACH
        # The last step is taken whole: its gain may be lost in rounding, and it is what lands on an edge.
        if (higher := _climb(route, variances, change, -np.inf if converged else likelihood)) is None:
            route.factor(list(variances))
            converged = gain < 1e-2  # rounding in the likelihood has overtaken what is left to gain
            break
        variances, likelihood, projected = higher
    covariance, noise, flat = _uncertainty(information, scores, back)
    boundary = edges(variances) > 0
    # The floor stands for 0. A variance that is left with less than it is 0 too, and so are its covariances.
    variances = variances - floor * boundary[:, None, None]
    alive = (variances.diagonal(axis1=1, axis2=2) > route.floor) | ~boundary[:, None]
    variances = variances * alive[:, :, None] * alive[:, None]
    return Estimate(variances, free, covariance, noise, steps, bool(converged), tuple(boundary.tolist()), flat)


def _uncertainty(
    information: np.ndarray, scores: np.ndarray, back: np.ndarray
) -> tuple[np.ndarray, np.ndarray | None, tuple[int, ...]]:
    """Of the free entries: their sampling covariance, their Monte Carlo covariance, and which have no information."""
    values, vectors = np.linalg.eigh(information)
    informed, loadings = values > 1e-14 * values[-1] + 1e-7, back @ vectors
    inverse = loadings[:, informed] / values[informed] @ vectors[:, informed].T
    noise = inverse @ np.atleast_2d(np.cov(scores.T)) @ inverse.T / len(scores) if len(scores) > 1 else None
    flat = (loadings[:, ~informed] ** 2).sum(axis=1) > 1e-6 * (loadings**2).sum(axis=1)
    return inverse @ back.T, noise, tuple(np.flatnonzero(flat).tolist())
