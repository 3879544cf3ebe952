"""What the engine is given, what it returns, and what a route must do."""

from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np
from scipy import sparse


@dataclass(frozen=True, eq=False)
class Problem:
    """The recorded individuals of one fit."""

    #: Their rows of the relationship, ascending.
    rows: np.ndarray
    #: Individuals x channels, NaN where there is no record.
    y: np.ndarray
    #: Per channel: individuals x effects, of full rank and zero where there is no record.
    fixed: list[sparse.csr_array]
    #: Per independent random effect: individuals x levels.
    random: list[sparse.csr_array]
    #: The residual variance is divided by these.
    weights: np.ndarray

    @property
    def observed(self) -> np.ndarray:
        return np.isfinite(self.y)


def patterns_of(observed: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct rows of a mask, and which of them each row is."""
    packed = np.packbits(observed, axis=1)
    codes = packed[:, 0] if packed.shape[1] == 1 else np.ascontiguousarray(packed).view(f"V{packed.shape[1]}")[:, 0]
    _, first, number = np.unique(codes, return_index=True, return_inverse=True)
    return observed[first], number


def inverse_within(covariance: np.ndarray, pattern: np.ndarray) -> np.ndarray:
    """The inverse of the part of a covariance matrix that a pattern of records has, padded with zeros."""
    out = np.zeros_like(covariance)
    out[np.ix_(pattern, pattern)] = np.linalg.inv(covariance[np.ix_(pattern, pattern)])
    return out


class Solution(NamedTuple):
    """BLUP at the route's current variances."""

    #: Everyone that the relationship covers x channels.
    values: np.ndarray
    #: All channels' fixed effects, end to end.
    fixed: np.ndarray
    #: Markers x channels, for a genomic relationship.
    marker_effects: np.ndarray | None = None


class Route(Protocol):
    """Vectors are arrays of rows x channels x columns, in a basis of the route's choosing."""

    y: np.ndarray
    #: The gain in log-likelihood below which another REML step is not worth its cost.
    tolerance: float
    #: The least eigenvalue of a covariance matrix that the route can take, relative to the records' variance.
    floor: float

    def factor(self, variances: list[np.ndarray]) -> float | None:
        """Move to these variances, and return log|V| + log|X'V⁻¹X| if the route can know it."""

    def project(self, vectors: np.ndarray) -> np.ndarray:
        """P times the vectors."""

    def times(self, component: int, vectors: np.ndarray) -> np.ndarray:
        """K_c times each channel of the vectors."""

    def traces(self) -> np.ndarray:
        """tr(P_ab K_c) as draws x components x channels x channels. An exact route makes one draw."""

    def solution(self) -> Solution: ...

    def reliabilities(self) -> np.ndarray: ...
