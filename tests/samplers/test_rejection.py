import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

from jaxdist.samplers import variates
from jaxdist.samplers.binomial import binomial
from jaxdist.samplers.gamma import gamma, log_gamma
from jaxdist.samplers.multinomial import multinomial
from jaxdist.samplers.poisson import poisson
from jaxdist.samplers.rejection import rejection_sample
from jaxdist.samplers.von_mises import von_mises
from tests.samplers.goodness import assert_uniform

KEY = jax.random.key(0)
LARGE = 40_001
SAMPLERS = {
    "gamma": gamma,
    "log_gamma": log_gamma,
    "von_mises": von_mises,
    "poisson": poisson,
    "binomial": lambda key, x: binomial(key, x, jnp.full_like(x, 0.25), jnp.full_like(x, 0.75)),
    "multinomial": lambda key, x: multinomial(key, x, jnp.full((*x.shape, 3), 1 / 3, x.dtype)),
}


def below(words, limit):
    u = 2 * variates.folded_uniform(words[0])[1]
    return u, u < limit


@jax.jit
def uniform_below(key, limit):
    return rejection_sample(key, below, limit)


def test_lanes_give_independent_draws_and_the_same_ones_as_a_single_pass(dtype):
    limit = np.full(LARGE, 0.5, dtype)
    draws = np.asarray(uniform_below(KEY, limit))
    np.testing.assert_array_equal(draws[:100], uniform_below(KEY, limit[:100]))
    assert_uniform(2 * draws, "draws")
    assert_uniform(2 * (draws[1::2] + draws[:-1:2]) % 1, "neighbours")


def test_a_draw_depends_on_no_other_parameter_and_the_loop_is_bounded():
    limit = np.full(LARGE, 0.5, np.float32)
    before = np.asarray(uniform_below(KEY, limit))
    limit[[5, -1]] = np.nan
    want = np.where(np.isnan(limit), np.nan, before)
    np.testing.assert_array_equal(uniform_below(KEY, limit), want)
    np.testing.assert_array_equal(uniform_below(KEY, limit[:100]), want[:100])


@pytest.mark.parametrize("size", [100, LARGE])
def test_vmap_and_scan_equal_separate_calls(size):
    keys, limit = jax.random.split(KEY, 4), np.full(size, 0.5, np.float32)
    want = np.stack([uniform_below(key, limit) for key in keys])
    nested = jax.vmap(jax.vmap(lambda key: uniform_below(key, limit)))(keys.reshape(2, 2))
    np.testing.assert_array_equal(nested.reshape(want.shape), want)
    np.testing.assert_array_equal(jax.lax.map(lambda key: uniform_below(key, limit), keys), want)
    np.testing.assert_array_equal(uniform_below(jax.random.key_data(keys[0]), limit), want[0])


@pytest.mark.parametrize("name", ["gamma", "von_mises", "poisson", "multinomial"])
def test_vmap_over_scalars_equals_separate_calls(name):
    sampler, keys = SAMPLERS[name], jax.random.split(KEY, 30)
    x = np.arange(1, 61, 2, dtype=np.float32)
    want = [sampler(key, jnp.asarray(value)) for key, value in zip(keys, x, strict=True)]
    # Vector and scalar code may round differently.
    np.testing.assert_allclose(jax.vmap(sampler)(keys, x), want, rtol=1e-6)


@pytest.mark.parametrize("name", SAMPLERS)
def test_empty_shapes_work_and_float32_stays_float32(name):
    assert SAMPLERS[name](KEY, jnp.ones((2, 0))).shape[:2] == (2, 0)
    with jax.enable_x64():
        lowered = jax.jit(SAMPLERS[name]).lower(KEY, jnp.ones(LARGE, jnp.float32)).as_text()
    assert "xf64" not in lowered


def test_variates_reach_as_far_as_their_words(dtype):
    bits = np.finfo(dtype).bits
    words = jnp.asarray([0, 1], f"uint{bits}")
    rarest, rtol = 2.0 ** -(bits + 1), 8 * np.finfo(dtype).eps
    far = stats.norm.isf(rarest)
    np.testing.assert_allclose(jax.jit(variates.normal)(words), [-far, far], rtol=rtol)
    np.testing.assert_allclose(
        jax.jit(variates.exponential)(words), [-np.log(rarest), rarest], rtol=rtol
    )
