import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxdist as jd


def test_the_nearest_and_latest_rule_wins_also_inside_a_composed_law():
    class Child(jd.Normal):
        pass

    class Grandchild(Child):
        pass

    p, q = Grandchild([0.0], 1.0), Grandchild([2.0], 1.0)

    def both():
        composed = jd.kl_divergence(jd.Independent(p, 1), jd.Independent(q, 1))
        return float(jd.kl_divergence(p, q)[0]), float(composed)

    assert both() == (2, 2)
    jd.register_kl(Child, Child)(lambda p, q: 5.0)
    assert both() == (5, 5)
    jd.register_kl(jd.Normal, Child)(lambda p, q: 6.0)
    assert both() == (5, 5)
    jd.register_kl(Child, Child)(lambda p, q: 7.0)
    assert both() == (7, 7)
    assert jd.kl_divergence(jd.Normal(), q) == 6


def test_errors_name_the_cause():
    with pytest.raises(NotImplementedError, match="Normal, Poisson"):
        jd.kl_divergence(jd.Normal(), jd.Poisson(1.0))
    with pytest.raises(TypeError, match="two distributions"):
        jd.cross_entropy(jd.Normal(), 1.0)
    with pytest.raises(TypeError, match="classes"):
        jd.register_kl(jd.Normal(), jd.Normal)
    with pytest.raises(ValueError, match=r"\(2,\) and \(3,\)"):
        jd.kl_divergence(jd.Normal(np.zeros(2)), jd.Normal(np.zeros(3)))
    with pytest.raises(ValueError, match="event shape"):
        jd.kl_divergence(jd.Dirichlet([1, 1]), jd.Dirichlet([1, 1, 1]))
    with pytest.raises(ValueError, match="classes"):
        jd.kl_divergence(jd.Categorical(probs=[1.0]), jd.Categorical(probs=[0.5, 0.5]))


def test_bad_traced_parameters_give_nan_even_where_the_supports_differ():
    @jax.jit
    def divergences(scale):
        law = jd.Normal(0.0, scale)
        return jd.kl_divergence(jd.Normal(), law), jd.kl_divergence(law, jd.Exponential(1.0))

    np.testing.assert_array_equal(divergences(jnp.array([1, -1])), [[0, np.nan], [np.inf, np.nan]])


def test_cross_entropy_is_the_mean_negative_log_density(dtype):
    got = jd.cross_entropy(jd.Normal(dtype([0, 1]), dtype(2)), jd.Normal(dtype([[0], [3]]), 1.0))
    assert got.dtype == dtype
    want = np.log(2 * np.pi) / 2 + (4 + np.array([[0, 1], [9, 4]])) / 2
    np.testing.assert_allclose(got, want, rtol=8 * np.finfo(dtype).eps)


def test_heavy_tails_and_point_masses():
    heavy = jd.Pareto(scale=1.0, concentration=[0.5, 1.5])
    assert np.isinf(jd.kl_divergence(heavy, jd.Normal())).all()
    assert np.isinf(jd.kl_divergence(heavy, jd.Exponential(1.0))).tolist() == [True, False]
    rates = jd.Poisson([0.0, 2.0])
    np.testing.assert_array_equal(jd.kl_divergence(rates[:, None], rates), [[0, 2], [np.inf, 0]])
