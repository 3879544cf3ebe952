"""How far a chain can be trusted, from summaries whose size does not grow with its length."""

import numpy as np


def split_r_hat(trace: np.ndarray) -> float:
    """Gelman and Rubin's statistic on the two halves of one chain."""
    half = len(trace) // 2
    halves = np.stack([trace[:half], trace[len(trace) - half :]])
    within = halves.var(axis=1, ddof=1).mean()
    return float(np.sqrt((half - 1) / half + halves.mean(axis=1).var(ddof=1) / within))


def effective_size(trace: np.ndarray) -> float:
    """By Geyer's initial monotone sequence of paired autocorrelations, pooled over columns if there are several."""
    size = len(trace)
    power = np.abs(np.fft.rfft((trace - trace.mean(axis=0)).reshape(size, -1), 2 * size, axis=0)) ** 2
    covariances = np.fft.irfft(power.sum(axis=1))[: size - size % 2]
    pairs = np.maximum(np.minimum.accumulate(covariances.reshape(-1, 2).sum(axis=1) / covariances[0]), 0)
    return float(size / max(2 * pairs.sum() - 1, 1))


class Series:
    """At most `capacity` rows. When full, neighbours are averaged (for batch means) or every other one is dropped."""

    def __init__(self, capacity: int, average: bool) -> None:
        self.capacity, self.average = capacity, average
        self.rows: list[np.ndarray] = []
        self._span, self._waiting, self._total = 1, 0, np.zeros(1)

    def add(self, row: np.ndarray) -> None:
        self._waiting += 1
        self._total = self._total + row / self._span if self.average else row.copy()
        if self._waiting == self._span:
            self.rows.append(self._total)
            self._waiting, self._total = 0, np.zeros(1)
        if len(self.rows) == self.capacity:
            pairs = zip(self.rows[::2], self.rows[1::2], strict=True)
            self.rows, self._span = [(a + b) / 2 if self.average else b for a, b in pairs], 2 * self._span


def relative_error(batches: np.ndarray) -> float:
    """From batch means of predictions (batches x individuals): their Monte Carlo error over their spread.

    In a chain that mixes slowly, neighbouring batches are alike, and count for fewer.
    """
    centred = batches - batches.mean(axis=1, keepdims=True)
    return float(np.sqrt(centred.var(axis=0, ddof=1).mean() / effective_size(centred) / centred.mean(axis=0).var()))
