"""How good predictions are, within one population and trait."""

from collections.abc import Callable

import numpy as np
import pandas as pd

#: A user's metric: ``metric(true, predicted)`` on two arrays.
Metric = Callable[[np.ndarray, np.ndarray], float]

STANDARD = ("accuracy", "reliability", "rank_correlation", "slope", "intercept", "bias", "predictive_ability")
LR = ("lr_bias", "lr_slope", "lr_correlation")


def varies(values: np.ndarray) -> bool:
    """Whether values differ by more than rounding."""
    return len(values) > 1 and bool(np.ptp(values) > 1e-10 * np.abs(values).max())


def correlation(x: np.ndarray, y: np.ndarray) -> float:
    """Pearson's, over the pairs that have both values; NaN if either side is constant."""
    both = np.isfinite(x) & np.isfinite(y)
    x, y = x[both], y[both]
    if not (varies(x) and varies(y)):
        return np.nan
    x, y = x - x.mean(), y - y.mean()
    return float(x @ y / np.sqrt((x @ x) * (y @ y)))


def _ranks(values: np.ndarray) -> np.ndarray:
    return pd.Series(values).rank().to_numpy()


def slope(true: np.ndarray, predicted: np.ndarray) -> float:
    """Of the regression of true on predicted values."""
    centred = predicted - predicted.mean()
    return float(centred @ (true - true.mean()) / (centred @ centred)) if varies(predicted) else np.nan


def standard(true: np.ndarray, predicted: np.ndarray, true_base: float, predicted_base: float) -> dict[str, float]:
    """The metrics of every cube. Bias and intercept measure each side from the mean of its base group."""
    accuracy, regression = correlation(true, predicted), slope(true, predicted)
    true_mean, predicted_mean = true.mean() - true_base, predicted.mean() - predicted_base
    return {
        "accuracy": accuracy,
        "reliability": accuracy**2,
        "rank_correlation": correlation(_ranks(true), _ranks(predicted)) if varies(predicted) else np.nan,
        "slope": regression,
        "intercept": true_mean - regression * predicted_mean,
        "bias": predicted_mean - true_mean,
    }


def lr(whole: np.ndarray, partial: np.ndarray, whole_base: float, partial_base: float) -> dict[str, float]:
    """Legarra and Reverter's (2018) statistics: the usual ones, with the whole-data fit in place of the truth."""
    values = standard(whole, partial, whole_base, partial_base)
    return dict(zip(LR, (values["bias"], values["slope"], values["accuracy"]), strict=True))
