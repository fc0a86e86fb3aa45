"""Maxima by SciPy's simplex search, each confirmed by finite differences."""

from typing import NamedTuple

import numpy as np
from scipy import optimize

# The falls, in nats, over which differences are taken. The later ones are for shallow peaks.
_FALLS = 1e-3, 1e-5, 1e-7


class Peak(NamedTuple):
    point: np.ndarray
    height: float
    stderr: np.ndarray | None  # None unless it is an interior maximum.


def total(likelihood, record):
    low, high = record
    if high is None:
        return lambda t: likelihood.log_density(low, t).sum()
    exact, above, below = low[low == high], low[high == np.inf], high[low == -np.inf]
    is_between = np.isfinite(low) & np.isfinite(high) & (low < high)
    parts = [
        (likelihood.log_density, exact),
        (likelihood.log_sf, above),
        (likelihood.log_cdf, below),
    ]

    def between(ends, t):
        first, last = likelihood.log_sf(ends, t)
        return first + np.log(-np.expm1(last - first))

    parts.append((between, np.stack([low[is_between], high[is_between]])))
    return lambda t: sum(term(x, t).sum() for term, x in parts if x.size)


def _widths(height, point, fall):
    """How far each coordinate must move to change the height by about `fall`."""
    widths, here = np.maximum(abs(point), 1e-30) * 1e-6 + 1e-9 * (abs(point) > 1e-3), height(point)
    for i, axis in enumerate(np.eye(len(point))):
        for _ in range(60):
            change = max(abs(height(point + side * widths[i] * axis) - here) for side in (-1, 1))
            if fall / 3 < change < 3 * fall:
                break
            widths[i] *= np.clip(np.sqrt(fall / change), 0.1, 10)
    return widths


def _curvature(height, point, axes):
    """The gradient and the negative Hessian along the rows of `axes`."""

    def mixed(a, b):
        return sum(s * t * height(point + (s * a + t * b) / 2) for s in (-1, 1) for t in (-1, 1))

    gradient = np.array([height(point + a / 8) - height(point - a / 8) for a in axes]) * 4
    return gradient, -np.array([[mixed(a, b) for b in axes] for a in axes])


def _errors(height, point, fall):
    """The standard errors, if the height falls as a quadratic in every direction."""
    axes = np.diag(_widths(height, point, fall))
    # The second pass follows the first one's principal axes, where a ridge cannot hide.
    for _ in range(2):
        gradient, hessian = _curvature(height, point, axes)
        if not np.isfinite(hessian).all() or not np.isfinite(gradient).all():
            return None
        sizes, turns = np.linalg.eigh(hessian)
        if sizes.min() <= 1e-9 * fall:
            return None
        slopes, axes = turns.T @ gradient / np.sqrt(sizes), turns.T @ axes / np.sqrt(sizes)[:, None]
        unit, axes = axes, axes * np.sqrt(fall / 5)
    falls = [height(point) - height(point + side * a) for a in axes for side in (-1, 1)]
    is_peak = slopes @ slopes < fall / 100 and min(falls) > fall / 30 and max(falls) < fall
    return np.sqrt((unit**2).sum(0)) if is_peak else None


def climb(log_likelihood, start):
    def height(point):
        value = log_likelihood(point)
        return value if np.isfinite(value) else -np.inf

    point, size = np.array(start, float), len(start)
    if height(point) == -np.inf:
        return Peak(point, -np.inf, None)
    # A simplex can stall, so it begins again until that gains nothing.
    for _ in range(3):
        before, widths = height(point), _widths(height, point, _FALLS[0])
        options = {"xatol": 1e-2, "fatol": 1e-10, "maxfev": 60 * size**2, "adaptive": size > 3}
        options["initial_simplex"] = np.eye(size + 1, size, -1)
        found = optimize.minimize(
            lambda move: -height(point + widths * move),  # noqa: B023
            np.zeros(size),
            method="Nelder-Mead",
            options=options,
        )
        point = point + widths * found.x
        if -found.fun < before + 1e-5:
            break
    errors = (_errors(height, point, fall) for fall in _FALLS)
    return Peak(point, -found.fun, next((x for x in errors if x is not None), None))
