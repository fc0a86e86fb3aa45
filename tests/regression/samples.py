"""Seeded covariates, and a check against another library's fit."""

import numpy as np

N = 96
RNG = np.random.default_rng(0)
# A calendar year, a group, and a covariate in small units. Float32 holds them exactly.
DESIGN = np.c_[
    RNG.integers(1950, 2021, N), np.arange(N) % 2, (RNG.normal(size=N) / 1000).astype(np.float32)
]
WHOLE = np.c_[np.ones(N), DESIGN]
EFFECT = 0.02 * (DESIGN[:, 0] - 1985) + 0.6 * DESIGN[:, 1] - 300 * DESIGN[:, 2]
OFFSET = RNG.normal(0, 0.3, N).astype(np.float32).astype(float)
COUNTS = RNG.negative_binomial(3, 3 / (3 + np.exp(2 + EFFECT + OFFSET)))
HEIGHTS = (5 * EFFECT + RNG.normal(size=N)).astype(np.float32).astype(float)
NEW = np.array([[2050, 1, 0.001], [1985, 0, 0]])


def assert_agrees(estimates, errors, want, want_errors):
    """Within 1% of a standard error, and the standard errors within 0.5%."""
    np.testing.assert_array_less(abs(np.asarray(estimates) - want), 0.01 * np.asarray(want_errors))
    np.testing.assert_allclose(errors, want_errors, rtol=5e-3)


def assert_like_statsmodels(result, name, fitted, index=()):
    size = result.params[name].shape[-1]
    own = result.params[name][index], result.stderr[name][index]
    assert result.status[index] == 0
    assert_agrees(*own, fitted.params[:size], fitted.bse[:size])
    np.testing.assert_allclose(result.log_likelihood[index], fitted.llf, rtol=1e-5, atol=1e-4)
