"""Float32 fits of very many rows, far from zero, and in extreme units, against float64."""

import functools

import jax
import numpy as np
import pytest
from scipy import optimize, special, stats

import jaxdist as jd

ROWS = 20_000_001  # Past 2**24, where a float32 counter stops.


@functools.cache
def noise():
    return np.random.default_rng(0).standard_normal(ROWS, np.float32)


def gamma_concentration(x):
    ratio = x.astype(float) / x.mean(dtype=float)
    gap = (ratio - 1 - np.log(ratio)).mean()
    if gap < 1e-6:
        return 1 / (2 * gap) + 1 / 6
    return optimize.brentq(lambda a: np.log(a) - special.digamma(a) - gap, 1e-3, 1e6, rtol=1e-12)


@pytest.mark.xdist_group("many rows")
@pytest.mark.parametrize("is_grouped", [False, True], ids=["whole", "grouped"])
@pytest.mark.slow
def test_tens_of_millions_of_rows_far_from_zero(is_grouped):
    x = noise() + np.float32(1e5)
    # One group has nearly every row, and the other's repeat with a period.
    groups = (np.arange(ROWS) % 1024 == 0).astype(np.int32)
    options = {"groups": groups, "num_groups": 2} if is_grouped else {}
    parts = [x[groups == 0], x[groups == 1]] if is_grouped else [x]

    def check(got, want, rtol):
        np.testing.assert_allclose(np.ravel(got), [want(part) for part in parts], rtol=rtol)

    normal = jd.fit(jd.Normal, x, **options)
    check(normal.num_observations, len, 0)
    check(normal.params["loc"], lambda part: part.mean(dtype=float), 1e-7)
    check(normal.params["scale"], lambda part: part.std(dtype=float), 1e-6)
    check(jd.fit(jd.Gamma, x, **options).params["concentration"], gamma_concentration, 2e-5)
    coin = jd.fit(jd.Bernoulli, x > 1e5 - 2, weights=0.1, **options)
    check(coin.params["probs"], lambda part: (part > 1e5 - 2).mean(), 2e-6)
    check(coin.num_observations, lambda part: 0.1 * len(part), 2e-6)


@pytest.mark.xdist_group("many rows")
def test_classes_and_vectors_over_tens_of_millions_of_rows():
    classes = (noise() > 1.5).astype(np.int8) + (noise() > 4.5)
    probs = jd.fit(jd.Categorical, classes).params["probs"]
    np.testing.assert_allclose(probs, np.bincount(classes) / ROWS, rtol=2e-6)
    pairs = noise()[1:].reshape(-1, 2) @ np.float32([[1, 0.5], [0, 2]]) + np.float32(1e4)
    covariance = jd.fit(jd.MultivariateNormal, pairs).params["covariance_matrix"]
    np.testing.assert_allclose(covariance, np.cov(pairs.astype(float).T, ddof=0), rtol=3e-6)


@pytest.mark.parametrize("family", [jd.Normal, jd.StudentT, jd.Logistic, jd.Gumbel, jd.Laplace])
def test_origin_and_units_change_the_answer_only_as_the_family_says(family):
    # Multiples of 1/8 and powers of two, so that every copy holds exactly the same data.
    x = np.round(8 * np.random.default_rng(1).standard_t(4, 500)) / 8
    origins, units = np.array([0, 1e6, 0, 0]), np.array([1, 1, 2.0**-90, 2.0**90])
    result = jd.fit(family, (origins + x[:, None] * units).astype(np.float32))
    assert (result.status == jd.Status.CONVERGED).all()
    law = result.distribution
    np.testing.assert_allclose(law.scale / units, law.scale[0], rtol=2e-5)
    np.testing.assert_array_less(
        abs((law.loc - origins) / units - law.loc[0]), 1e-5 + 6e-8 * origins
    )


@pytest.mark.parametrize("concentration", [0.05, 1.0, 150.0, 1e4, 1e9])
def test_gamma_at_any_concentration_and_unit(concentration):
    draws = np.random.default_rng(2).gamma(concentration, size=(1000, 1)) / concentration
    x = (np.maximum(draws, 1e-15) * [1e-22, 1.0, 1e25]).astype(np.float32)
    result = jd.fit(jd.Gamma, x)
    assert (result.status == jd.Status.CONVERGED).all()
    want = [gamma_concentration(column) for column in x.T]
    np.testing.assert_allclose(result.params["concentration"], want, rtol=1e-4)
    np.testing.assert_allclose(result.distribution.mean(), x.mean(0, dtype=float), rtol=2e-6)


def test_beta_with_huge_and_lopsided_concentrations():
    a, b = np.array([3e6, 2.0, 5e4, 0.1]), np.array([7e6, 1e9, 3.0, 4.0])
    x = np.maximum(np.random.default_rng(3).beta(a, b, (2000, 4)), 1e-30).astype(np.float32)
    result = jd.fit(jd.Beta, x)
    assert (result.status == jd.Status.CONVERGED).all()
    fitted = np.array([*jax.tree.leaves(result.distribution)], float)

    def total(params):
        return stats.beta.logpdf(x.astype(float), *params).sum(0)

    np.testing.assert_allclose(result.log_likelihood, total(fitted), atol=0.02)
    for factors in ([1.01, 1.01], [0.99, 0.99], [1.01, 1], [0.99, 1]):
        assert (total(fitted * np.array(factors)[:, None]) < total(fitted)).all()


def test_student_is_not_moved_by_the_size_of_an_outlier():
    x = np.tile(np.random.default_rng(4).standard_t(3, (500, 1)), 3).astype(np.float32)
    x[0] = [1e4, 1e12, 1e36]
    result = jd.fit(jd.StudentT, x)
    assert (result.status == jd.Status.CONVERGED).all()
    for i, column in enumerate(x.astype(float).T):
        ours = [float(leaf[i]) for leaf in jax.tree.leaves(result.distribution)]
        best = stats.t.fit(column, 2, loc=0, scale=1)
        np.testing.assert_allclose(ours, best, rtol=1e-3, atol=1e-3)
        np.testing.assert_allclose(
            result.log_likelihood[i], stats.t.logpdf(column, *ours).sum(), 1e-6
        )


def test_a_few_failures_in_billions_of_trials_are_not_rounded_away():
    result = jd.fit(jd.Binomial, [2**24 - 1] + [2**24] * 199, fixed={"total_count": 2**24})
    assert result.status == jd.Status.CONVERGED
    np.testing.assert_allclose(result.distribution.logits, np.log(200 * 2**24 - 1), rtol=1e-6)
    np.testing.assert_allclose(result.log_likelihood, -np.log(200) - 1, rtol=1e-5)
