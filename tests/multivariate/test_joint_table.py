import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxdist as jd

PROBS = np.array([[0.1, 0.1, 0.1, 0], [0.25, 0, 0.15, 0.05], [0.1, 0.15, 0, 0]])


def from_one(probs):
    return jd.JointTable(probs, [np.arange(size) + 1 for size in np.shape(probs)])


def close(got, want):
    np.testing.assert_allclose(got, want, rtol=1e-6)


def test_marginals_and_conditionals():
    table = from_one(PROBS)
    close(table.marginal(0).probs, [0.3, 0.45, 0.25])
    close(table.marginal(1).probs, [0.45, 0.25, 0.25, 0.05])
    close([table.marginal(0).mean(), table.mean()[0], table.expect(lambda x: x[0])], 1.95)
    close(table.marginal([1, 0]).probs, PROBS.T)
    close(table.condition(1, [1, 3]).probs, (PROBS / PROBS.sum(0)).T[::2])
    close(table.mode(), [2, 1])


def test_independence_and_covariance():
    assert jd.JointTable(np.array([[1, 4, 1], [1, 4, 1]]) / 12).is_independent()
    table = from_one(np.array([[1, 1, 0], [0, 1, 1]]) / 4)
    assert not table.is_independent()
    close(table.mean(), [1.5, 2])
    close(table.covariance(), [[0.25, 0.25], [0.25, 0.5]])
    far = table.replace(values=[[1e7 + 1, 1e7 + 2], [1, 2, 3]])
    close(far.covariance(), table.covariance())
    assert not jd.JointTable([[1 - 2e-9, 1e-9], [1e-9, 0]]).is_independent()


def test_a_batch_of_three_variables():
    probs = np.random.default_rng(0).dirichlet(np.ones(24), 5).reshape(5, 2, 3, 4)
    table = jax.vmap(jd.JointTable)(probs)

    @jax.jit
    def compute(t):
        pair, single = t.condition(1, 2), t.condition([2, 0], [[[3, 0]], [[1, 1]]])
        return pair.probs, single.probs, t.cdf([0, 1.5, 9]), t.sf([0, -1, 2]), t.expect(lambda x: x)

    pair, single, cdf, sf, mean = compute(table)
    close(pair, probs[:, :, 2] / probs[:, :, 2].sum((1, 2), keepdims=True))
    slices = np.stack([probs[:, 0, :, 3], probs[:, 1, :, 1]])
    close(single, slices / slices.sum(-1, keepdims=True))
    close(cdf, probs[:, 0, :2].sum((1, 2)))
    close(sf, probs[:, 1, :, 3].sum(1))
    close(mean, table.mean())


def test_one_variable_is_a_scalar_law_over_its_own_values():
    law = jd.JointTable([0.5, 0.125, 0.375], [[2.5, -1.0, 0.5]]).marginal(0)
    x, q = jnp.array([-2, -1, 1, 2.5]), jnp.array([0.1, 0.2, 0.9, 2])

    @jax.jit
    def compute(law):
        return law.prob(x), law.cdf(x), law.icdf(q), law.isf(q), law.sample(jax.random.key(0), 99)

    prob, cdf, icdf, isf, draws = compute(law)
    close(prob, [0, 0.125, 0, 0.5])
    close(cdf, [0, 0.125, 0.5, 1])
    close(icdf, [-1, 0.5, 2.5, np.nan])
    close(isf, [2.5, 2.5, -1, np.nan])
    assert set(draws.tolist()) == {-1, 0.5, 2.5}


def test_an_empty_cell_adds_nothing_to_an_expectation():
    close(jd.JointTable([0.0, 0.5, 0.5]).expect(lambda x: 1 / x[0]), 0.75)


@pytest.mark.parametrize(
    ("probs", "values", "message"),
    [
        ([[0.5, 0.6]], None, "sum to 1"),
        (1.0, None, "an axis for each variable"),
        ([0.5, 0.5], [1, 2], "an axis for each variable"),
        ([[0.5, 0.5]], [[1], [1, 2, 3]], "an axis for each variable"),
        ([0.5, 0.5], [[1, 1]], r"values\[0\] must be finite and all different"),
        ([0.5, 0.5], [[0, 2**24 + 1]], "cannot hold"),
    ],
)
def test_bad_tables(probs, values, message):
    with pytest.raises(ValueError, match=message):
        jd.JointTable(probs, values)


def test_an_impossible_condition_raises_or_gives_nan():
    table = jd.JointTable([[0.5, 0.5], [0.0, 0.0]])
    for value in (1, 0.5):
        with pytest.raises(ValueError, match="cannot take"):
            table.condition(0, value)
    got = jax.jit(lambda v: table.condition(0, v).mean())(jnp.arange(2))
    close(got, [0.5, np.nan])
