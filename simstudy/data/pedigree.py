"""Pedigrees in parents-first order, and products with the numerator relationship matrix A."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from simstudy.data.errors import InputError, some
from simstudy.data.kernel import kernel


@kernel
def _parents_first(parents: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """An order that moves only what it must, and the members of a cycle if there is one."""
    state = np.zeros(len(parents), np.int8)  # 1: on the path being followed; 2: placed
    order, path = np.empty(len(parents), np.int64), np.empty(len(parents), np.int64)
    placed = 0
    for start in range(len(parents)):
        depth = 0 if state[start] else 1
        path[0] = start
        while depth:
            i = path[depth - 1]
            state[i] = 1
            waiting = -1
            for side in range(2):
                if waiting < 0 and parents[i, side] >= 0 and state[parents[i, side]] < 2:
                    waiting = parents[i, side]
            if waiting < 0:
                state[i], order[placed] = 2, i
                placed, depth = placed + 1, depth - 1
            elif state[waiting]:
                first = 0
                while path[first] != waiting:
                    first += 1
                return order, path[first:depth]
            else:
                path[depth] = waiting
                depth += 1
    return order, path[:0]


def parents_first(parents: np.ndarray, ids: pd.Index) -> np.ndarray:
    """An order in which parents precede their offspring. A cycle is refused."""
    order, cycle = _parents_first(np.array(parents, np.int64, order="C"))
    if len(cycle):
        raise InputError(f"pedigree: {some(ids[cycle], 20)} form a cycle, each being its own ancestor")
    return order


@kernel
def _ancestry(parents: np.ndarray, wanted: np.ndarray) -> None:
    for i in range(len(parents) - 1, -1, -1):
        for side in range(2):
            if wanted[i] and parents[i, side] >= 0:
                wanted[parents[i, side]] = True


@kernel
def _inbreeding(parents: np.ndarray, by_sire: np.ndarray) -> np.ndarray:
    # Colleau's method, one sire at a time (Sargolzaei et al. 2005): a column of A, over the ancestors of the sire
    # and his mates alone. Index -1 is a spare last slot that stands for an unknown parent.
    n = len(parents)
    inbreeding, column = np.zeros(n + 1), np.zeros(n + 1)
    inbreeding[n] = -1.0
    seen = np.full(n + 1, -1)
    order, path = np.empty(n, np.int64), np.empty(n, np.int64)
    start = 0
    while start < len(by_sire):
        sire, stop = parents[by_sire[start], 0], start
        while stop < len(by_sire) and parents[by_sire[stop], 0] == sire:
            stop += 1
        seen[n], count, own = sire, 0, 0
        for k in range(start - 1, stop):
            path[0] = sire if k < start else parents[by_sire[k], 1]
            depth = 0 if seen[path[0]] == sire else 1
            while depth:
                i = path[depth - 1]
                if seen[parents[i, 0]] != sire:
                    path[depth] = parents[i, 0]
                    depth += 1
                elif seen[parents[i, 1]] != sire:
                    path[depth] = parents[i, 1]
                    depth += 1
                else:
                    seen[i], order[count], column[i] = sire, i, 0.0
                    count, depth = count + 1, depth - 1
            if k < start:
                own = count
        column[sire] = 1.0
        for k in range(own - 1, -1, -1):
            i = order[k]
            column[parents[i, 0]] += column[i] / 2
            column[parents[i, 1]] += column[i] / 2
            column[i] *= 0.5 - (inbreeding[parents[i, 0]] + inbreeding[parents[i, 1]]) / 4
        column[n] = 0.0
        for k in range(count):
            i = order[k]
            column[i] += (column[parents[i, 0]] + column[parents[i, 1]]) / 2
        for k in range(start, stop):
            inbreeding[by_sire[k]] = column[parents[by_sire[k], 1]] / 2
        start = stop
    return inbreeding[:n]


@kernel
def _sweep(parents: np.ndarray, variances: np.ndarray, values: np.ndarray, gather: bool) -> None:
    if gather:
        for i in range(len(parents) - 1, -1, -1):
            for side in range(2):
                if parents[i, side] >= 0:
                    for k in range(values.shape[1]):
                        values[parents[i, side], k] += values[i, k] / 2
    for i in range(len(parents)):
        for k in range(values.shape[1]):
            values[i, k] *= variances[i]
        for side in range(2):
            if parents[i, side] >= 0:
                for k in range(values.shape[1]):
                    values[i, k] += values[parents[i, side], k] / 2


@dataclass(frozen=True, eq=False)
class Pedigree:
    """The positions of everyone's sire and dam, -1 if unknown. Parents precede their offspring."""

    parents: np.ndarray

    def __len__(self) -> int:
        return len(self.parents)

    def ancestry(self, rows: np.ndarray) -> np.ndarray:
        """A mask of these individuals and all their ancestors."""
        wanted = np.zeros(len(self), bool)
        wanted[rows] = True
        _ancestry(self.parents, wanted)
        return wanted

    def take(self, keep: np.ndarray) -> "Pedigree":
        """The individuals of a mask. A parent outside it becomes unknown."""
        position = np.append(np.where(keep, np.cumsum(keep) - 1, -1), -1)
        return Pedigree(position[self.parents[keep]])

    @cached_property
    def inbreeding(self) -> np.ndarray:
        offspring = np.flatnonzero((self.parents >= 0).all(axis=1))
        return _inbreeding(self.parents, offspring[np.argsort(self.parents[offspring, 0], kind="stable")])

    @cached_property
    def mendelian_variances(self) -> np.ndarray:
        """D in A = T D T'. The floor is reached only by lines selfed for some thirty generations."""
        return np.maximum(0.5 - np.append(self.inbreeding, -1.0)[self.parents].sum(axis=1) / 4, 1e-9)

    def times(self, values: np.ndarray) -> np.ndarray:
        """A times an array with a row per individual."""
        product = np.array(values, float, order="C")
        _sweep(self.parents, self.mendelian_variances, product.reshape(len(self), -1), True)
        return product

    def inherit(self, normal: np.ndarray) -> np.ndarray:
        """Turn independent standard normal columns into columns with covariance A."""
        values = np.array(normal, float, order="C")
        _sweep(self.parents, np.sqrt(self.mendelian_variances), values.reshape(len(self), -1), False)
        return values

    def block(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """Part of A, a few columns at a time and without forming the rest."""
        keep = self.ancestry(np.concatenate([rows, columns]))
        position = np.cumsum(keep) - 1
        parents, variances = self.take(keep).parents, self.mendelian_variances[keep]
        out = np.empty((len(rows), len(columns)))
        work = np.empty((len(parents), min(64, max(1, len(columns)))))
        for start in range(0, len(columns), 64):
            chosen = position[columns[start : start + 64]]
            work[:] = 0
            work[chosen, np.arange(len(chosen))] = 1
            _sweep(parents, variances, work, True)
            out[:, start : start + 64] = work[position[rows], : len(chosen)]
        return out
