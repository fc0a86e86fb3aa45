import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

from jaxdist.samplers import counts
from jaxdist.samplers.binomial import binomial
from jaxdist.samplers.multinomial import multinomial
from jaxdist.samplers.poisson import poisson
from tests.samplers.goodness import assert_counts_fit, assert_fits, assert_mean, repeated

KEY = jax.random.key(0)
INT32_MAX = 2**31 - 1


def assert_count_law(draws, law, label):
    draws, mean, deviation = np.asarray(draws, np.int64), law.mean(), law.std()
    assert draws.min() >= 0, label
    cdf = law.cdf if deviation < 1e5 else stats.norm(mean, deviation).cdf
    assert_fits(draws, cdf, np.floor(mean + deviation * np.linspace(-4, 6, 101)), label)
    assert_mean(draws - mean, 0, label)
    if deviation > 300:
        assert_counts_fit(np.bincount(draws % 256, minlength=256), [1 / 256] * 256, label)


def test_poisson_draws_follow_the_law(dtype):
    rates = [1e-3, 0.2, 3, 9.999, 10, 14.5, 100, 3000.25, 3e5, 1e7, 1e9, 2.1e9]
    rates = np.asarray(rates + [1e13, 4e18] * (dtype is np.float64), dtype)
    special = repeated([np.nan, -1, 0, 1e-30, 1e19, 1e38, np.inf], dtype)
    draws = np.asarray(poisson(KEY, jnp.concatenate([special, repeated(rates, dtype)])))
    assert draws.dtype == jnp.zeros((), int).dtype
    top = np.iinfo(draws.dtype).max
    assert (draws[:7] == np.array([-1, -1, 0, 0, top, top, top])[:, None]).all()
    for rate, row in zip(rates.tolist(), draws[7:], strict=True):
        assert_count_law(row, stats.poisson(rate), rate)


def test_float32_rates_fill_int64():
    with jax.enable_x64():
        draws = poisson(KEY, repeated([2.0**55], np.float32))
    assert_count_law(draws[0], stats.poisson(2.0**55), "2**55")


def test_poisson_saturates_only_the_draws_that_do_not_fit():
    draws = np.asarray(poisson(KEY, repeated([2.0**31], np.float32, 2000)))
    assert draws.min() > INT32_MAX - 300_000
    assert_mean(draws == INT32_MAX, 0.5, "saturated")


def test_binomial_draws_follow_the_law(dtype):
    # Each case gives the rarer outcome's probability, which is tried as success and as failure.
    cases = [(1, 0.3), (7, 0.5), (19, 0.5), (20, 0.5), (50, 0.1), (101, 0.1), (1000, 0.37)]
    cases += [(4e6, 2**-10), (1e9, 3e-9), (1e9, 1e-7), (2e9, 0.3), (2**31 - 128, 0.5)]
    cases += [(1e17, 0.25)] * (dtype is np.float64)
    n, p = np.asarray(cases, dtype).T
    failures = np.asarray(binomial(KEY, *(repeated(v, dtype) for v in (n, 1 - p, p))))
    hits = np.asarray(binomial(jax.random.key(1), *(repeated(v, dtype) for v in (n, p, 1 - p))))
    for i, (count, prob) in enumerate(zip(n.tolist(), p.tolist(), strict=True)):
        assert hits[i].max() <= count
        assert_count_law(hits[i], stats.binom(count, prob), cases[i])
        assert_count_law(int(count) - failures[i], stats.binom(count, prob), cases[i])


def test_binomial_edges():
    exact = [(0, 0.5, 0), (9, 0, 0), (9, 1, 9), (2e9, 1, 2 * 10**9), (1e38, 0, 0)]
    exact += [(n, p, INT32_MAX) for n in (5e9, 2**32, 1e38) for p in (0.51, 1)]
    exact += [(1e10, 0.25, INT32_MAX), (3e9, 0.75, INT32_MAX)]
    exact += [(n, 0.5, -1) for n in (np.nan, -1, 2.5, np.inf)]
    exact += [(9, p, -1) for p in (np.nan, -0.1, 1.1, np.inf)]
    wide = [(1e10, 0.125, 0), (3e9, 0.625, 0), (2.0**100, 2.0**-98, 0), (2.0**100, 2.0**-90, 0)]
    n, p, want = np.array(exact + wide).T
    draws = np.asarray(binomial(KEY, *(repeated(v, np.float32, 2000) for v in (n, p, 1 - p))))
    assert (draws == want[:, None])[: len(exact)].all()
    for (count, prob, _), row in zip(wide, draws[len(exact) :], strict=True):
        mean = count * prob
        assert_mean(row, mean, count)
        assert_mean((row - mean) ** 2, mean * (1 - prob), count)


def test_the_hat_covers_the_mass_function():
    """This is what makes the rejection exact. A goodness-of-fit test would miss a small gap."""
    rng = np.random.default_rng(0)
    tail = np.concatenate([np.geomspace(1e-4, 0.02, 100), np.linspace(0.02, 0.5, 1000)])[None]
    mean = np.concatenate([rng.uniform(10, 30, 90), np.geomspace(10, 1e9, 90)])[:, None]
    n = np.ceil(mean / np.resize([0.5, 1e-9, 0.3, 0.5, 0.1], mean.shape))
    p = mean / n
    with jax.enable_x64():
        distance, height, width = map(np.asarray, counts.hat(tail, np.sqrt(mean * (1 - p)), p))
    for sign in (-1, 1):
        cell = np.floor(mean) + width * np.floor((sign * distance + mean % 1 + 0.5) / width)
        for count in (cell, cell + width - 1):
            assert (stats.binom.pmf(count, n, p) < height).all()


@pytest.mark.parametrize("upper", [False, True])
def test_inversion_resolves_rare_counts_in_float32(upper):
    law = stats.poisson(9.5)
    count = np.arange(10, 33) if upper else np.arange(9)
    boundary = law.sf(count) if upper else law.cdf(count)
    # Words just inside and just outside each boundary.
    steps = np.outer([0.999, 1.001], boundary) * 2.0**32
    words = np.uint32(steps) * 2 + upper, np.uint32(steps % 1 * 2.0**31) * 2
    got = jax.jit(lambda words: counts.invert(words, lambda k: 9.5 / k))(words)
    np.testing.assert_array_equal(got, [count + upper, count + 1 - upper])


def test_multinomial_draws_follow_the_law(dtype):
    cases = [(7, [0.2, 0.3, 0.1, 0.4]), (500, [0.5, 0, 0.25, 0.25]), (2e9, [0.1, 0.2, 0.3, 0.4])]
    cases += [(1e9, [1, 3e-9, 1e-8, 0])]
    n = repeated([case[0] for case in cases], dtype, 20_000)
    probs = np.array([case[1] for case in cases], dtype)
    draws = np.asarray(multinomial(KEY, n, jnp.broadcast_to(probs[:, None], (*n.shape, 4))))
    np.testing.assert_array_equal(draws.sum(axis=-1), np.asarray(n, int))
    for (count, _), p, rows in zip(cases, probs.astype(float), draws, strict=True):
        # Sums of categories are binomial too, which checks their dependence.
        for chosen in ([0], [1], [2], [3], [0, 2], [1, 2]):
            law = stats.binom(count, p[chosen].sum() / p.sum())
            assert_count_law(rows[:, chosen].sum(axis=1), law, (count, chosen))


def test_multinomial_edges():
    cases = [(7, row, 7 * row) for row in np.eye(3)] + [(0, [0.2, 0.3, 0.5], [0] * 3)]
    cases += [(n, [0.2, 0.3, 0.5], [-1] * 3) for n in (np.nan, -1, 0.5, 2**31, np.inf)]
    cases += [(7, [p, 0, 0], [-1] * 3) for p in (np.nan, -1, 0, np.inf)]
    n, probs, want = (np.float32(column) for column in zip(*cases, strict=True))
    np.testing.assert_array_equal(multinomial(KEY, n, probs), want)
    assert multinomial(KEY, jnp.float32(7), jnp.ones(1)).tolist() == [7]
