import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import jaxdist as jd

KEY = jax.random.key(0)


def mix(probs, components):
    return jd.MixtureSameFamily(jd.Categorical(probs=probs), components)


def test_logits_are_normalised_and_responsibilities_hold_far_out():
    law = jd.MixtureSameFamily(jd.Categorical(logits=[5, 5]), jd.Normal([0, 2], 1))
    assert_allclose(law.log_prob(0), -1.485157703, rtol=1e-6)
    first = 1 / (1 + np.exp([-2.0, 58.0]))
    assert_allclose(law.responsibilities([0.0, 30.0]), np.stack([first, 1 - first], -1), rtol=1e-5)


def test_the_gradient_in_a_zero_weight_is_its_one_sided_derivative():
    def values(w):
        law = mix(jnp.stack([1 - w, w]), jd.Normal([0.0, 2.0], 1.0))
        return jnp.stack(
            [law.log_prob(1.5), law.cdf(1.5), law.mean(), law.responsibilities(1.5)[1]]
        )

    want = [np.e - 1, stats.norm.cdf(-0.5) - stats.norm.cdf(1.5), 2, np.e]
    slopes = jax.jit(lambda w: (jax.jacrev(values)(w), jax.hessian(values)(w)[0]))(0.0)
    assert_allclose(slopes[0], want, rtol=2e-6)
    assert_allclose(slopes[1], -((np.e - 1) ** 2), rtol=2e-6)


def test_components_with_a_gap_between_them():
    law = mix([0.25, 0.75], jd.Uniform([0.0, 2.0], [1.0, 4.0]))

    @jax.jit
    def compute(d):
        in_gap = jax.grad(lambda d: d.log_prob(1.5))(d)
        return d.prob([0.0, 1.5, 4.0, 5.0]), d.icdf([0.125, 0.625]), d.entropy(), in_gap

    probs, quantiles, entropy, in_gap = compute(law)
    assert_allclose(probs, [0.25, 0, 0.375, 0], rtol=1e-6)
    assert_allclose(quantiles, [0.5, 3], rtol=1e-6)
    assert_allclose(entropy, -0.25 * np.log(0.25) - 0.75 * np.log(0.375), rtol=2e-6)
    assert_array_equal(jax.tree.leaves(in_gap), 0)


def test_an_absent_component_cannot_spoil_the_others():
    law = mix([[1.0, 0.0], [0.5, 0.5]], jd.Weibull(scale=1.0, concentration=[1.0, 0.5]))
    assert_array_equal(law.log_prob(0.0), [0, np.inf])
    assert mix([1.0, 0.0], jd.StudentT([5.0, 1.0], 2.0, 1.0)).mean() == 2


def test_the_variance_does_not_cancel():
    assert mix([0.5, 0.5], jd.Normal([9999.0, 10001.0], 1.0)).variance() == 2


def test_vector_components():
    locs, matrices = np.float32([[0, 0], [3, -1]]), np.float32([np.eye(2), [[2, 1], [1, 3]]])
    law = mix([0.3, 0.7], jd.MultivariateNormal(locs, covariance_matrix=matrices))

    @jax.jit
    def compute(d):
        return *d.sample_and_log_prob(KEY, 4000), d.covariance()

    x, log_prob, covariance = compute(law)
    first, second = (stats.multivariate_normal(*a).pdf(x) for a in zip(locs, matrices, strict=True))
    want = 0.3 * matrices[0] + 0.7 * matrices[1] + 0.21 * np.outer(locs[1], locs[1])
    assert_allclose(log_prob, np.log(0.3 * first + 0.7 * second), rtol=2e-6)
    assert_allclose(covariance, want, rtol=1e-6, atol=1e-6)
    assert_allclose(np.cov(x.T), want, atol=0.25)
    with pytest.raises(NotImplementedError, match="MixtureSameFamily has no entropy"):
        law.entropy()


def test_boxes_that_do_not_overlap():
    law = mix([0.3, 0.7], jd.Independent(jd.Uniform([[0.0] * 2, [2.0] * 2], [[1.0], [3.0]]), 1))
    assert_allclose(law.prob([[0.5, 0.5], [2.5, 2.5], [0.5, 2.5]]), [0.3, 0.7, 0], rtol=1e-6)


def test_counts():
    law = mix([0.4, 0.6], jd.Bernoulli(probs=[0.25, 1.0]))
    cdf, quantiles, x = jax.jit(lambda d: (d.cdf(0), d.icdf([0.29, 0.31]), d.sample(KEY, 4000)))(
        law
    )
    assert_allclose([cdf, *quantiles], [0.3, 0, 1], rtol=1e-6)
    assert x.dtype == np.int32
    assert abs(x.mean() - 0.7) < 0.03


def test_refusals():
    with pytest.raises(ValueError, match=r"components must have a last batch axis of 2.*\(3,\)"):
        mix([0.5, 0.5], jd.Normal([0.0, 1.0, 2.0]))
    with pytest.raises(ValueError, match="mixing must be a Categorical"):
        jd.MixtureSameFamily([0.5, 0.5], jd.Normal([0.0, 1.0]))
