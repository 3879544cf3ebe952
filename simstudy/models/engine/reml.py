"""Average-information REML that keeps every covariance matrix positive semi-definite."""

from dataclasses import dataclass

import numpy as np

from simstudy.models.engine.problem import Route

#: A step may go this far towards the boundary, so that one bad step cannot strand the search there.
_REACH = 0.98
_MOST_STEPS = 100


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


def _directions(free: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """How the matrices change with each free entry."""
    directions = np.zeros((len(free), *shape))
    for direction, (component, a, b) in zip(directions, free, strict=True):
        direction[component, a, b] = direction[component, b, a] = 1
    return directions


def _derivatives(
    route: Route, projected: np.ndarray, free: np.ndarray, directions: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The score under each draw of the traces, and the average information."""
    spread = {c: route.times(c, projected)[:, :, 0] for c in set(free[:, 0].tolist())}
    working = np.stack(
        [spread[c] @ direction[c] for (c, _, _), direction in zip(free, directions, strict=True)], axis=2
    )
    flat = working.reshape(-1, len(free))
    information = flat.T @ route.project(working).reshape(flat.shape) / 2
    scores = (projected.ravel() @ flat - np.tensordot(route.traces(), directions, ((1, 2, 3), (1, 2, 3)))) / 2
    return scores, (information + information.T) / 2


def _bounded_step(
    score: np.ndarray, curvature: np.ndarray, slack: np.ndarray, directions: np.ndarray, tolerance: float
) -> tuple[np.ndarray, bool]:
    """Maximise the quadratic model subject to slack + change ⪰ 0, and say whether that bound matters."""

    def room(step: np.ndarray) -> np.ndarray:
        return slack + np.tensordot(step, directions, 1)

    step = np.linalg.solve(curvature, score)
    if np.linalg.eigvalsh(room(step)).min() > 0:
        return step, False
    # A log-determinant barrier, followed down with damped Newton steps, which never leave the cone.
    weight, step = max(float(score @ step), 1.0), np.zeros(len(score))
    while weight > tolerance / 100:
        weight /= 30
        for _ in range(50):
            values, vectors = np.linalg.eigh(room(step))
            if values.min() < 1e-13:
                return step, True
            whiten = vectors / np.sqrt(values)[:, None]
            scaled = whiten.swapaxes(1, 2) @ directions @ whiten
            gradient = (score - curvature @ step) / weight + np.einsum("kcaa->k", scaled)
            flat = scaled.reshape(len(score), -1)
            move = np.linalg.lstsq(curvature / weight + flat @ flat.T, gradient, rcond=1e-16)[0]
            decrement = np.sqrt(max(gradient @ move, 0))
            step = step + move / (1 + min(decrement, 2 * np.linalg.norm(move @ flat)))
            if decrement < 0.3:
                break
    return step, True


def _corrected(information: np.ndarray, moved: np.ndarray, fall: np.ndarray) -> np.ndarray:
    """A BFGS update by the last step. Average information is off when the model is wrong, and alone then crawls."""
    expected = information @ moved
    if not 0.02 * (moved @ expected) < moved @ fall:
        return information
    return information + np.outer(fall, fall) / (moved @ fall) - np.outer(expected, expected) / (moved @ expected)


def reml(route: Route, start: np.ndarray, free: np.ndarray) -> Estimate:
    """Estimate the free entries, and leave the route factored at the estimate."""

    def visit(variances: np.ndarray) -> tuple[float | None, np.ndarray]:
        determinant = route.factor(list(variances))
        projected = route.project(route.y)
        return None if determinant is None else -(determinant + route.y.ravel() @ projected.ravel()) / 2, projected

    variances, directions = start, _directions(free, start.shape)
    identity, varies = np.eye(start.shape[1]), np.isin(np.arange(len(start)), free[:, 0])[:, None, None]
    likelihood, projected = visit(variances)
    last, converged = None, False
    for steps in range(1, _MOST_STEPS + 1):  # noqa: B007
        scores, information = _derivatives(route, projected, free, directions)
        score = scores.mean(axis=0)
        curvature = information + np.diag(1e-9 * information.diagonal() + 1e-6)
        if last is not None:
            curvature = _corrected(curvature, last[0], last[1] - score)
        slack = np.where(varies, _REACH * (variances - route.floor * identity), identity)
        step, bounded = _bounded_step(score, curvature, slack, directions, route.tolerance)
        gain = score @ step - step @ curvature @ step / 2
        if converged := bool(gain < route.tolerance):
            break
        for _ in range(12):
            trial = variances + np.tensordot(step, directions, 1)
            reached, projected = visit(trial)
            if reached is None or likelihood is None or reached > likelihood - 1e-7:
                break
            step = step / 2
        else:  # rounding in the likelihood has overtaken what is left to gain
            visit(variances)
            converged = bool(gain < 1e-2)
            break
        variances, likelihood, last = trial, reached, (step, score) if gain < 2 else None
    boundary = np.zeros(len(start), bool)
    if bounded and converged:
        edge = variances + np.tensordot(step, directions, 1) / _REACH
        boundary = varies.ravel() & (
            np.linalg.eigvalsh(edge)[:, 0] < route.floor + 0.1 * np.linalg.eigvalsh(slack)[:, 0] + route.floor
        )
        if boundary.any() and np.linalg.eigvalsh(edge)[varies.ravel()].min() > route.floor / 2:
            variances = edge
            route.factor(list(variances))
    covariance = np.linalg.inv(information + np.diag(1e-12 * information.diagonal() + 1e-12))
    noise = covariance @ np.atleast_2d(np.cov(scores.T)) @ covariance / len(scores) if len(scores) > 1 else None
    return Estimate(variances, free, covariance, noise, steps, converged, tuple(boundary))
