"""Kernel sums over all pairs in float64, with constants from quadrature."""

import numpy as np
from scipy import integrate, special

PROFILES = {
    "gaussian": lambda r: np.exp(-(r**2) / 2),
    "epanechnikov": lambda r: np.maximum(1 - r**2, 0),
    "uniform": lambda r: 1.0 * (r <= 1),
    "triangular": lambda r: np.maximum(1 - r, 0),
    "biweight": lambda r: np.maximum(1 - r**2, 0) ** 2,
    "triweight": lambda r: np.maximum(1 - r**2, 0) ** 3,
    "cosine": lambda r: np.cos(np.pi * r / 2) * (r < 1),
    "exponential": lambda r: np.exp(-r),
}
UNBOUNDED = {"gaussian": lambda r: -(r**2) / 2, "exponential": lambda r: -r}


def radial_moment(kernel, power):
    end = np.inf if kernel in UNBOUNDED else 1
    return integrate.quad(lambda r: r**power * PROFILES[kernel](r), 0, end)[0]


def kernel_stddev(kernel, d):
    return np.sqrt(radial_moment(kernel, d + 1) / radial_moment(kernel, d - 1) / d)


def log_density(data, x, bandwidth, kernel="gaussian", weights=None):
    data, x = (np.asarray(a, float).reshape(len(a), -1) for a in (data, x))
    d, bandwidth = data.shape[1], np.asarray(bandwidth, float)
    factor = np.linalg.cholesky(bandwidth) if bandwidth.ndim == 2 else np.eye(d) * bandwidth
    r = np.linalg.norm((x[:, None] - data) @ np.linalg.inv(factor).T, axis=-1)
    weights = np.ones(len(data)) if weights is None else np.asarray(weights, float)
    integral = 2 * np.pi ** (d / 2) / special.gamma(d / 2) * radial_moment(kernel, d - 1)
    with np.errstate(divide="ignore"):
        logs = UNBOUNDED[kernel](r) if kernel in UNBOUNDED else np.log(PROFILES[kernel](r))
        total = special.logsumexp(logs + np.log(weights / weights.sum()), 1)
    return total - np.log(integral) - np.log(np.diag(factor)).sum()


def reflected_density(data, x, bandwidth, kernel, low, high, weights=None):
    """In one dimension, between finite walls."""
    x, period = np.asarray(x, float), 2 * (high - low)
    images = [y + k * period for k in range(-12, 13) for y in (x, 2 * low - x)]
    logs = log_density(data, np.concatenate(images), bandwidth, kernel, weights)
    return np.exp(logs).reshape(len(images), -1).sum(0)


def slope(function, step=1e-5):
    return (function(step) - function(-step)) / (2 * step)
