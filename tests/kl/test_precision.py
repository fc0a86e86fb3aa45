"""Laws that nearly agree or have large parameters, against the textbook formulas in 60 digits."""

import jax
import mpmath as mp
import numpy as np
import pytest

import jaxdist as jd


def gamma(a, r, b, s):
    gammas = (a - b) * mp.digamma(a) - mp.loggamma(a) + mp.loggamma(b)
    return gammas + b * mp.log(r / s) + a * (s - r) / r


def beta(a, b, c, d):
    return gamma(a, 1, c, 1) + gamma(b, 1, d, 1) - gamma(a + b, 1, c + d, 1)


def gumbel(m, s, n, t):
    shift = (m - n) / t
    return mp.log(t / s) + mp.euler * (s / t - 1) + shift + mp.exp(-shift) * mp.gamma(1 + s / t) - 1


def von_mises(m, k, n, j):
    ratio = mp.besseli(1, k) / mp.besseli(0, k)
    return mp.log(mp.besseli(0, j) / mp.besseli(0, k)) + ratio * (k - j * mp.cos(m - n))


def bernoulli(p, q):
    return p * mp.log(p / q) + (1 - p) * mp.log((1 - p) / (1 - q))


def wishart(n, s, m, t):
    """In three dimensions, with factors that are multiples of the identity."""
    ratio, halves = (s / t) ** 2, [mp.mpf(i) / 2 for i in range(3)]
    gammas = sum(gamma(n / 2 - h, 1, m / 2 - h, 1) for h in halves)
    return gammas + 3 * (n * (ratio - 1) - m * mp.log(ratio)) / 2


def isotropic(scale):
    return scale[:, None, None] * np.eye(3, dtype=scale.dtype)[None]


NEAR = 1 + 2**-12
SHIFTS = [(0, 1, 0, NEAR), (0, 3, 1e-4, 3), (5, 1e-20, 5, 1e-20 * NEAR), (0, 2, 1e9, 3e9)]
CASES = {
    "Normal": (
        jd.Normal,
        lambda m, s, n, t: mp.log(t / s) + (s**2 + (m - n) ** 2) / (2 * t**2) - 0.5,
        SHIFTS,
    ),
    "Laplace": (
        jd.Laplace,
        lambda m, s, n, t: mp.log(t / s) + (abs(m - n) + s * mp.exp(-abs(m - n) / s)) / t - 1,
        SHIFTS,
    ),
    "Cauchy": (
        jd.Cauchy,
        lambda m, s, n, t: mp.log(((s + t) ** 2 + (m - n) ** 2) / (4 * s * t)),
        [*SHIFTS, (0, 1, 1e30, 1)],
    ),
    "Gumbel": (jd.Gumbel, gumbel, SHIFTS),
    "Gamma": (
        jd.Gamma,
        gamma,
        [
            *[(a, 2, a * NEAR, 2) for a in (1e-20, 0.01, 0.9999, 3, 1e8)],
            *[(a, 2, a, 2 * NEAR) for a in (0.01, 1e8)],
            *[(a, 1, a * k, k) for a in (1e-20, 0.5, 1e8) for k in (0.25, 0.5, 2, 1024)],
        ],
    ),
    "Beta": (
        jd.Beta,
        beta,
        [(2, 3, 2 * NEAR, 3), (1e7, 3e7, 1e7 + 64, 3e7), (1e7, 1e7, 4e7, 4e7), (1e6, 2, 1e6, 3)],
    ),
    "VonMises": (
        jd.VonMises,
        von_mises,
        [*[(0, k, 0, k * NEAR) for k in (1e-3, 2, 1e6)], (0, 1e6, 1e-4, 1e6), (0, 0, 1, 1e-3)],
    ),
    "InverseGaussian": (
        jd.InverseGaussian,
        lambda m, a, n, b: (mp.log(a / b) - 1 + b * ((m - 2 * n) / n**2 + 1 / m + 1 / a)) / 2,
        [(2, 3, 2 * NEAR, 3), (2, 3, 2, 3 * NEAR), (1e-20, 1e-15, 3e-20, 1e-18), (1, 2, 50, 0.1)],
    ),
    "ContinuousBernoulli": (
        lambda x: jd.ContinuousBernoulli(logits=x),
        lambda a, b: (
            mp.log(a * mp.expm1(b) / (b * mp.expm1(a))) - (a - b) * (1 / mp.expm1(-a) + 1 / a)
        ),
        [
            (1e-9, -1e-6),
            (3, 3 * NEAR),
            (-1e4, -1e4 * NEAR),
            (1, -1.5),
            (5, 8),
            (1e4, 3e4),
            (60, -60),
        ],
    ),
    "LKJCholesky": (
        lambda c: jd.LKJCholesky(3, c),
        lambda a, b: beta(a + 0.5, 0.5, b + 0.5, 0.5) + beta(a, 1, b, 1),
        [(0.5, 4), (2, 2 * NEAR), (1e6, 3e6)],
    ),
    "Poisson": (
        jd.Poisson,
        lambda a, b: a * mp.log(a / b) - a + b,
        [(1e7, 1e7 + 1), (2, 2 * NEAR), (1e-30, 1e10), (1e10, 1e-30)],
    ),
    "probs": (
        lambda p: jd.Bernoulli(probs=p),
        bernoulli,
        [(0.3, 0.3 * NEAR), (1e-20, 2e-20), (1e-6, 1e-6 * NEAR), (0.999, 0.999 * NEAR)],
    ),
    "logits": (
        lambda x: jd.Bernoulli(logits=x),
        lambda a, b: bernoulli(mp.sigmoid(a), mp.sigmoid(b)),
        [(0, 1e-6), (-1e-6, 1e-6), (8, 8 * NEAR), (-8, -8 * NEAR), (60, -60)],
    ),
    "classes": (
        lambda x: jd.Categorical(logits=jax.numpy.stack([x, 0 * x], -1)),
        lambda a, b: bernoulli(mp.sigmoid(a), mp.sigmoid(b)),
        [(0, 1e-3), (8, 8 * NEAR), (-8, -8 * NEAR), (60, -60)],
    ),
    "MultivariateNormal": (
        lambda s: jd.MultivariateNormal(np.zeros(3, s.dtype), scale_tril=isotropic(s)),
        lambda s, t: 3 * (mp.log(t / s) + (s / t) ** 2 / 2 - 0.5),
        [(3, 3 * NEAR), (1e-20, 1e-20 * NEAR), (1e-10, 1e10)],
    ),
    "Wishart": (
        lambda df, s: jd.Wishart(df, scale_tril=isotropic(s)),
        wishart,
        [(5, 1, 5 * NEAR, 1), (1e7, 1, 4e7, 0.5), (1e7, 1, 1e7, NEAR), (1e7, 1, 1e7 + 64, 1)],
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_relative_precision(name, dtype):
    build, formula, rows = CASES[name]
    rows, half = np.array(rows, dtype), len(rows[0]) // 2
    got = jax.jit(lambda c: jd.kl_divergence(build(*c[:half]), build(*c[half:])))(rows.T)
    with mp.workdps(60):
        want = [float(formula(*map(mp.mpf, row.tolist()))) for row in rows]
    np.testing.assert_allclose(got, want, rtol=64 * np.finfo(dtype).eps)


@pytest.mark.parametrize("name", ["Laplace", "Gamma", "Beta", "VonMises", "logits", "Wishart"])
def test_gradients_match_and_vanish_between_equal_laws(name):
    build, formula, rows = CASES[name]
    half = len(rows[0]) // 2
    rows = np.array([[3, 2, 4.5, 0.7], [3, 2, 30, 2.5], [3, 2, 3, 2]], np.float32)[:, :: 3 - half]
    total = jax.grad(lambda c: jd.kl_divergence(build(*c[:half]), build(*c[half:])).sum())
    got = jax.jit(total)(rows.T).T
    with mp.workdps(40):
        orders = np.eye(2 * half, dtype=int).tolist()
        want = [[float(mp.diff(formula, row.tolist(), n)) for n in orders] for row in rows]
    np.testing.assert_allclose(got, want, rtol=2e-5, atol=1e-12)


def test_a_narrow_gamma_law_keeps_its_distance_from_the_normal():
    a = np.float32(2**24)
    got = jd.kl_divergence(jd.Gamma(a, 1.0), jd.Normal(a, np.sqrt(a)))
    np.testing.assert_allclose(got, 1 / (3 * a), rtol=1e-5)
