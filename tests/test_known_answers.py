"""Inputs that are easy to get wrong, with answers from algebra or mpmath."""

import math

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import grad
from scipy import special, stats

import jaxdist as jd

KEY, INF = jax.random.key(0), math.inf
GEV = jd.GeneralizedExtremeValue

CASES = {
    # The edge of the support.
    "gamma at 0": (lambda: jd.Gamma([1, 0.5, 2], 2).log_prob(0), [math.log(2), INF, -INF]),
    "weibull at 0": (
        lambda: jd.Weibull(scale=2, concentration=[1, 0.5, 2]).log_prob(0),
        [-math.log(2), INF, -INF],
    ),
    "beta at its ends": (
        lambda: jd.Beta([1, 3, 0.5], [3, 1, 2]).log_prob([0, 1, 1]),
        [math.log(3), math.log(3), -INF],
    ),
    "chi2 at 0": (lambda: jd.Chi2(2).log_prob(0), -math.log(2)),
    "dirichlet on a face": (lambda: jd.Dirichlet([1, 2, 1]).log_prob([0, 0.5, 0.5]), math.log(3)),
    "uniform at its ends": (
        lambda: jd.Uniform(0, 2).log_prob([0, 2, 3]),
        [-math.log(2), -math.log(2), -INF],
    ),
    "certain coins": (
        lambda: jd.Bernoulli(probs=[0, 0, 1, 1]).log_prob([0, 1, 0, 1]),
        [0, -INF, -INF, 0],
    ),
    "infinite logits": (
        lambda: jd.Binomial(3, logits=[INF, INF, -INF]).log_prob([3, 2, 0]),
        [0, -INF, 0],
    ),
    "certain counts": (
        lambda: [
            law.log_prob([0, 1])
            for law in (
                jd.Poisson(0),
                jd.Geometric(probs=1),
                jd.NegativeBinomial(2, probs=0),
                jd.Binomial(0, probs=0.3),
                jd.BetaBinomial(0, concentration1=1, concentration0=2),
            )
        ],
        [[0, -INF]] * 5,
    ),
    "certain multinomial": (
        lambda: jd.Multinomial(7, probs=[1, 0, 0]).log_prob([[7, 0, 0], [6, 1, 0]]),
        [0, -INF],
    ),
    "quantiles at the ends": (
        lambda: jd.Exponential(2).icdf([0, 1, 1.5, 0.75]),
        [0, INF, np.nan, math.log(2)],
    ),
    "quantiles at the steps": (
        lambda: jd.Binomial(2, probs=0.5).icdf([0.25, 0.2501, 0.75, 0.7501, 1]),
        [0, 1, 1, 2, 2],
    ),
    "tails past the ends": (
        lambda: jd.Bernoulli(probs=0.25).cdf([-0.5, 0.5, 1, INF]),
        [0, 0.75, 1, 1],
    ),
    # Cancellation.
    "poisson": (lambda: jd.Poisson(1e7).log_prob(1e7), -8.977986367),
    "binomial": (lambda: jd.Binomial(4_000_000, probs=2**-10).log_prob(3900), -5.057845635),
    "student": (lambda: jd.StudentT([1e8, INF], 0, 1).log_prob(1), -1.418938538),
    "gamma entropy": (lambda: jd.Gamma(1e8, 1).entropy(), 10.62927890),
    "student entropy": (lambda: jd.StudentT([1e8, INF], 0, 1).entropy(), 1.418938543),
    "beta entropy": (lambda: jd.Beta(1e8, 1e8).entropy(), 1.418938533 - math.log(8e8) / 2),
    "poisson entropy": (lambda: jd.Poisson(1e7).entropy(), 1.418938533 + math.log(1e7) / 2),
    "dirichlet": (
        lambda: jd.Dirichlet([2**24, 2**24, 2**25]).log_prob([0.25, 0.25, 0.5]),
        stats.dirichlet.logpdf([0.25, 0.25, 0.5], [2**24, 2**24, 2**25]),
    ),
    "multinomial": (
        lambda: jd.Multinomial(2**22, probs=[0.25, 0.75]).log_prob([2**20, 3 * 2**20]),
        stats.binom.logpmf(2**20, 2**22, 0.25),
    ),
    "a nearly certain class": (lambda: jd.Categorical(logits=[0, -30]).log_prob(0), -math.exp(-30)),
    "weibull spread": (
        lambda: jd.Weibull(scale=1, concentration=1e7).stddev(),
        math.pi / 6**0.5 / 1e7,
    ),
    "log-normal spread": (lambda: jd.LogNormal(0, 1e-5).stddev(), 1e-5),
    "extreme-value moments": (
        lambda: [GEV(0, 1, 1e-7).mean(), GEV(0, 1, -1e-7).stddev()],
        [np.euler_gamma, math.pi / 6**0.5],
    ),
    # Tails.
    "cauchy tail": (lambda: jd.Cauchy(0, 1).log_cdf(-1e10), -24.17058082),
    "gamma tail": (lambda: jd.Gamma(2, 1).log_sf(50), math.log(51) - 50),
    "normal limit": (lambda: jd.StudentT(INF).log_cdf(-3), special.log_ndtr(-3)),
    "class tail": (lambda: jd.Categorical(logits=[0, -200, -300]).log_sf([0, 1]), [-200, -300]),
    "count quantile": (lambda: jd.Poisson([3, 1e6]).isf(1e-12), stats.poisson.isf(1e-12, [3, 1e6])),
    # Gradients.
    "beta slope": (lambda: grad(lambda a: jd.Beta(a, 1).log_prob(0.25))(1.0), 1 + math.log(0.25)),
    "gamma slope near 0": (
        lambda: jax.vmap(grad(jd.Gamma(1, 2).log_prob))(jnp.array([0, 1e-20])),
        -2,
    ),
    "poisson slope": (lambda: grad(lambda r: jd.Poisson(r).log_prob(0))(0.0), -1),
    "binomial slopes": (
        lambda: grad(lambda p: jd.Binomial(5, probs=p).log_prob([0, 5, 2]).sum())(
            jnp.array([0.0, 1, 0])
        ),
        [-5, 5, 0],
    ),
    "negative binomial slope": (
        lambda: grad(lambda p: jd.NegativeBinomial(3, probs=p).log_prob(0))(0.0),
        -3,
    ),
    "impossible coin slope": (lambda: grad(lambda p: jd.Bernoulli(probs=p).log_prob(1))(0.0), 0),
    "multinomial slope": (
        lambda: grad(lambda p: jd.Multinomial(3, probs=p).log_prob([1, 2]))(
            jnp.array([0.25, 0.75])
        ),
        [4, 8 / 3],
    ),
    "student cdf slope": (lambda: grad(jd.StudentT(5, 0, 1).cdf)(0.0), 0.3796066898),
    "other cdf slopes at the centre": (
        lambda: [
            grad(law.cdf)(0.0)
            for law in (jd.Normal(), jd.Laplace(), jd.Cauchy(), jd.Logistic(), jd.VonMises(0, 0))
        ],
        [0.3989422804, 0.5, 1 / math.pi, 0.25, 0.5 / math.pi],
    ),
    "quantile slopes at the centre": (
        lambda: [
            grad(law.icdf)(0.5)
            for law in (jd.Normal(), jd.Laplace(), jd.Cauchy(), jd.Logistic(), jd.StudentT(5))
        ],
        [2.506628275, 2, math.pi, 4, 1 / 0.3796066898],
    ),
    "entropy with an empty class": (
        lambda: jnp.hstack(
            jax.value_and_grad(lambda v: jd.Categorical(logits=v).entropy())(
                jnp.array([1, 1, -INF])
            )
        ),
        [math.log(2), 0, 0, 0],
    ),
    "extreme-value slope at zero": (
        lambda: grad(lambda c: GEV(0, 1, c).log_prob(2))(0.0),
        -2 * math.exp(-2),
    ),
    # Moments that do not exist, and expectations.
    "student moments": (
        lambda: [jd.StudentT([1, 2, 4]).mean(), jd.StudentT([1, 2, 4]).variance()],
        [[np.nan, 0, 0], [np.nan, INF, 2]],
    ),
    "pareto mean": (lambda: jd.Pareto(scale=1, concentration=[1, 2]).mean(), [INF, 2]),
    "expectations": (
        lambda: jd.Normal(0, [1, 2]).expect(lambda x: jnp.stack([abs(x), x**4], -1)),
        [[0.7978845608, 3], [1.595769122, 48]],
    ),
    "a singular expectation": (
        lambda: jd.Gamma(0.3, 1).expect(jnp.sqrt),
        special.gamma(0.8) / special.gamma(0.3),
    ),
    "a divergent expectation": (lambda: jd.Cauchy().expect(lambda x: x), np.nan),
    "a sum": (lambda: jd.Poisson(1.5).expect(lambda k: jnp.where(k % 2 == 0, 1, -1)), math.exp(-3)),
    "a long sum": (lambda: jd.Geometric(probs=2**-17).expect(lambda k: k), 2**17 - 1),
    "slope of an expectation": (
        lambda: grad(lambda m: jd.Logistic(m, 1).expect(jnp.square))(3.0),
        6,
    ),
}


@pytest.mark.parametrize(("compute", "want"), CASES.values(), ids=CASES)
def test_known_answer(compute, want):
    np.testing.assert_allclose(compute(), want, rtol=5e-6)


def test_modes_are_the_highest_points():
    grid = np.linspace(0, 8, 801)[:, None]
    laws = [
        jd.Gamma([1, 3], 2),
        jd.Beta([1, 2], [3, 4]),
        jd.Weibull(scale=2, concentration=[1, 3]),
        jd.LogNormal([0, 1], 0.5),
        jd.InverseGamma([1, 3], 2),
        GEV(2, 1, [-0.4, 0.4]),
        jd.Poisson([0.5, 3.5]),
        jd.Binomial(7, probs=[0.1, 0.7]),
        jd.NegativeBinomial([0.5, 4], probs=0.55),
        jd.BetaBinomial(7, concentration1=[2, 3], concentration0=[0.5, 5]),
    ]
    for law in laws:
        np.testing.assert_allclose(law.mode(), grid[np.argmax(law.log_prob(grid), 0), 0], atol=0.01)


def test_float64_reaches_further():
    with jax.enable_x64(True):
        np.testing.assert_allclose(jd.Gamma(3, 2).isf(1e-30), 38.55028204876114, rtol=1e-14)
        draws = np.asarray(jd.Poisson(1e9).sample(KEY, 100_000))
        np.testing.assert_allclose(draws.var() / 1e9, 1, atol=0.02)


def test_draws_at_extreme_parameters():
    assert (jd.Multinomial(7, probs=[1, 0, 0]).sample(KEY, 100) == np.array([[7, 0, 0]])).all()
    assert jd.Bernoulli(logits=[-INF, INF]).sample(KEY, 100).sum(0).tolist() == [0, 100]
    angles = jd.VonMises(0, 1e-5).sample(KEY, 2000)
    assert stats.kstest(angles, stats.uniform(-np.pi, 2 * np.pi).cdf).pvalue > 1e-3
    slope = grad(lambda a: jd.Dirichlet(a).sample(KEY)[1])(jnp.array([1e-36, 2, 3]))
    assert np.isfinite(slope).all()


@pytest.mark.parametrize(
    "law",
    [
        jd.Gamma(1e-3, 1),
        jd.Beta(1e-2, 1e-2),
        jd.Dirichlet([1e-3, 1e-3, 1]),
        jd.Weibull(scale=1, concentration=0.01),
        jd.StudentT(0.01),
        jd.InverseGamma(1e-3, 1),
        jd.GeneralizedPareto(1e3, 1, -4),
        jd.LogNormal(0, 100),
    ],
    ids=lambda law: type(law).__name__,
)
def test_draws_that_would_round_to_an_edge_stay_inside(law):
    draws, log_prob = law.sample_and_log_prob(KEY, 500)
    assert np.isfinite(draws).all()
    assert np.isfinite(log_prob).all()
