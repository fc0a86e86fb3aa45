"""Composed laws as pytrees, and `Independent`."""

import pickle

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import jaxdist as jd
from jaxdist import bijectors as B


def square(x):
    return x * x


def nested(low):
    """Only the innermost bound varies, yet every leaf has to carry its batch shape."""
    low = jnp.broadcast_to(low[..., None, None], (*low.shape, 2, 4))
    entries = jd.Truncated(jd.FromCdf(square, 0.0, 1.0), low)
    vectors = jd.Transformed(jd.Independent(entries, 1), B.Chain([B.Exp(), B.Affine(0.0, 2.0)]))
    return jd.MixtureSameFamily(jd.Categorical(probs=[0.5, 0.5]), vectors)


def test_a_deep_composition_is_a_stack_of_its_members():
    low = jnp.array([0.1, 0.2, 0.3])
    law = jax.jit(nested)(low)
    assert (law.batch_shape, law.event_shape) == ((3,), (4,))
    assert all(leaf.shape[0] == 3 for leaf in jax.tree.leaves(law))
    chex.assert_trees_all_equal(
        law, jax.jit(jax.vmap(nested))(low), pickle.loads(pickle.dumps(law))
    )
    want = 4 * np.log(2 * 0.5 / (1 - 0.2**2) / (2 * np.e))
    assert_allclose(law[1].log_prob([np.e] * 4), want, rtol=2e-6)


def test_params_replace_and_repr():
    law = jd.Independent(jd.Truncated(jd.Normal(0.0, 1.0), [0.0, 1.0]), 1)
    assert list(law.params) == ["base", "ndims"]
    assert law.replace(ndims=0).batch_shape == (2,)
    assert law.base.replace(high=[[2.0], [3.0]]).base.batch_shape == (2, 2)
    assert repr(law.replace(base=jd.Normal([0.0], 1.0))) == (
        "Independent(base=Normal(loc=[0.], scale=[1.]), ndims=1)"
    )
    paths = [jax.tree_util.keystr(path) for path, _ in jax.tree.leaves_with_path(law)]
    assert paths == [".base.base.loc", ".base.base.scale", ".base.low", ".base.high"]
    changed = jd.FromCdf(square, 0.0, 1.0).replace(cdf=jnp.sqrt)
    assert repr(changed) == "FromCdf(fn=sqrt, low=0., high=1.)"


def test_float32_parts_stay_float32_under_x64():
    with jax.enable_x64():
        base = jd.Normal(np.float32(0), 1.0)
        for law in jd.Truncated(base, 1.0), jd.Transformed(base, B.Monotone(jnp.sinh)):
            shapes = jax.eval_shape(lambda d: d.sample_and_log_prob(jax.random.key(0)), law)
            assert [shape.dtype for shape in shapes] == [np.float32] * 2


def test_joint_tails_of_independent_entries():
    loc = np.arange(12.0).reshape(2, 3, 2) / 6
    law, x = jd.Independent(jd.Normal(loc, 1.0), 2), np.ones((3, 2))
    want = stats.norm(loc)
    assert_allclose(law.cdf(x), want.cdf(x).prod((1, 2)), rtol=2e-6)
    assert_allclose(law.sf(x), want.sf(x).prod((1, 2)), rtol=2e-6)


@pytest.mark.parametrize("ndims", [2, -1, 0.5])
def test_independent_refuses_axes_that_are_not_there(ndims):
    with pytest.raises(ValueError, match=f"Independent: ndims must be .* but got {ndims}"):
        jd.Independent(jd.Normal([0.0, 1.0]), ndims)
