import functools
import itertools

import jax
import jax.numpy as jnp
import mpmath as mp
import numpy as np

from jaxdist.special import bessel

SEAMS = [0.999, 1, 14, 14.01, 26, 26.01]
CONCENTRATIONS = np.float32([*np.geomspace(1e-30, 1e30, 21), *np.linspace(0.3, 30, 28), *SEAMS])

# Angles near the centre, at a few deviations, and up to the largest float32 below pi.
TAIL_POINTS = np.float32(
    [
        *itertools.product([1e-4, 0.7, 1.5, 2.5, 3.1415925], [1e-3, 0.7, 4, 11, 40, 1e6, 1e30]),
        *((z / k**0.5, k) for z in (0.3, 1.1, 6) for k in (25, 1e4, 1e12, 1e28)),
    ]
)


@functools.cache
def bessel_table():
    """Indexed by function, order of derivative and concentration."""
    rows = []
    with mp.workdps(160):
        for k in map(mp.mpf, CONCENTRATIONS.tolist()):
            i0 = mp.besseli(0, k)
            ratio = mp.besseli(1, k) / i0
            slope = 1 - ratio / k - ratio**2
            bend = ratio / k**2 - slope / k - 2 * ratio * slope
            log_row = [mp.log(i0) - k, ratio - 1, slope]
            rows.append([log_row, [ratio, slope, bend], [1 - ratio, -slope, -bend]])
    return np.moveaxis(np.array(rows, float), 0, -1)


def test_values_and_two_derivatives_match_mpmath(dtype):
    def values(k):
        functions = bessel.log_i0e, bessel.bessel_ratio, bessel.bessel_ratio_complement
        return jnp.stack([f(k) for f in functions])

    def orders(k):
        return jnp.stack([values(k), jax.jacrev(values)(k), jax.hessian(values)(k)], axis=1)

    got = jax.jit(jax.vmap(orders, out_axes=-1))(jnp.asarray([0, np.nan, *CONCENTRATIONS], dtype))
    got, info = np.asarray(got), np.finfo(dtype)
    assert got.dtype == dtype
    np.testing.assert_array_equal(got[..., 0], [[0, -1, 0.5], [0, 0.5, 0], [1, -0.5, 0]])
    assert np.isnan(got[..., 1]).all()
    np.testing.assert_allclose(got[..., 2:], bessel_table(), rtol=8 * info.eps, atol=info.tiny)


def tail_reference(x, k):
    """The log tail; its derivatives in x and k; and the second ones in xx, xk and kk."""
    x, k = mp.mpf(x), mp.mpf(k)
    unit = 1 / (1 + k * mp.sin(x) + mp.sqrt(k))
    end = min((mp.pi - x) / unit, 100)

    @functools.cache
    def fall(u):
        return 2 * mp.sin(x + u * unit / 2) * mp.sin(u * unit / 2)

    @functools.cache
    def density(u):
        return mp.exp(-k * fall(u))

    def sine_rise(u):
        return 2 * mp.cos(x + u * unit / 2) * mp.sin(u * unit / 2) / unit

    def integral(weight):
        with mp.workdps(20):
            edges = [0, end / 8, end]
            return unit * mp.quad(lambda u: weight(u) * density(u), edges, method="gauss-legendre")

    # mpmath's error test is absolute, so each weight is scaled to about 1.
    mass = integral(lambda u: 1)
    mean = integral(lambda u: (1 + k) * fall(u)) / (1 + k) / mass
    square = integral(lambda u: ((1 + k) * fall(u)) ** 2) / (1 + k) ** 2 / mass
    # This is k sin(x) mass - 1, integrated by parts so that it does not cancel.
    bend = -k * unit * integral(sine_rise) - mp.exp(-k * (1 + mp.cos(x)))
    i0 = mp.besseli(0, k)
    ratio = mp.besseli(1, k) / i0
    return [
        k * mp.cos(x) + mp.log(mass / (2 * mp.pi * i0)),
        -1 / mass,
        mp.cos(x) - mean - ratio,
        bend / mass**2,
        -mean / mass,
        square - mean**2 - (1 - ratio / k - ratio**2),
    ]


@functools.cache
def tail_table():
    with mp.workdps(100):
        return np.array([tail_reference(*point) for point in TAIL_POINTS.tolist()], float).T


def test_log_tail_and_two_derivatives_match_mpmath(dtype):
    def orders(point):
        def f(point):
            return bessel.von_mises_log_tail(*point)

        hessian = jax.hessian(f)(point)
        return f(point), *jax.grad(f)(point), hessian[0, 0], hessian[0, 1], hessian[1, 1]

    edges = [[0, 0], [0, 1e30], [1, 0], [3.1415928, 2], [np.nan, 1], [1, np.nan]]
    got = np.array(jax.jit(jax.vmap(orders))(jnp.asarray([*edges, *TAIL_POINTS], dtype)))
    info, want = np.finfo(dtype), tail_table()
    np.testing.assert_allclose(got[0, :3], np.log([0.5, 0.5, 0.5 - 0.5 / np.pi]), rtol=4 * info.eps)
    assert np.isfinite(got[:, :3]).all()
    np.testing.assert_array_equal(got[:, 3], [-np.inf, 0, 0, 0, 0, 0])
    assert np.isnan(got[0, 4:6]).all()

    got = got[:, len(edges) :]
    np.testing.assert_allclose(got[:3], want[:3], rtol=16 * info.eps, atol=info.tiny)
    np.testing.assert_allclose(got[3:], want[3:], rtol=64 * info.eps, atol=info.tiny)
