"""Maxima and curvatures in float64, by SciPy and finite differences."""

import numpy as np
from scipy import optimize


def maximum_of(function, start):
    options = {"xatol": 1e-7, "fatol": 1e-9, "maxiter": 20_000}
    with np.errstate(all="ignore"):
        found = optimize.minimize(
            lambda p: np.nan_to_num(-function(*p), nan=np.inf),
            start,
            method="Nelder-Mead",
            options=options,
        )
    return found.x


def covariance_at(function, point):
    point = np.asarray(point, float)
    steps = np.diag(2e-4 * np.maximum(abs(point), 0.1))
    hessian = [
        [
            sum(s * t * function(*point + s * a + t * b) for s in (1, -1) for t in (1, -1))
            / (4 * a.sum() * b.sum())
            for b in steps
        ]
        for a in steps
    ]
    return np.linalg.inv(-np.array(hessian))


def check_fit(result, names, log_likelihood, start, log_prior=lambda *_: 0.0):
    """The estimate is within 1% of a standard error, and the standard errors within 1%."""

    def log_posterior(*point):
        return log_likelihood(*point) + log_prior(*point)

    want = maximum_of(log_posterior, start)
    errors = np.sqrt(np.diag(covariance_at(log_posterior, want)))
    got = np.array([result.params[name] for name in names], float)
    assert result.status == 0
    np.testing.assert_array_less(abs(got - want), 0.01 * errors)
    np.testing.assert_allclose(result.log_likelihood, log_likelihood(*got), rtol=1e-5, atol=1e-4)
    if result.stderr is not None:
        np.testing.assert_allclose([result.stderr[name] for name in names], errors, rtol=0.01)
