import pickle

import chex
import jax
import jax.numpy as jnp
import mpmath as mp
import numpy as np
import pytest
from numpy.testing import assert_allclose

import jaxdist as jd
from jaxdist import bijectors as B


class Sinh(B.Bijector):
    scale: jax.Array = jd.parameter(jd.constraints.positive)

    def _forward(self, x):
        return self.scale * jnp.sinh(x)

    def _inverse(self, y):
        return jnp.arcsinh(y / self.scale)


def cubic(x):
    return -x - x**3


MAPS = {
    "Affine": (lambda: B.Affine(1.0, -3.0), lambda x: 1 - 3 * x, [-1e4, 0.0, 2.0]),
    "Exp": (B.Exp, mp.exp, [-80.0, 0.5, 80.0]),
    "Sigmoid": (B.Sigmoid, lambda x: 1 / (1 + mp.exp(-x)), [-80.0, 1e-3, 0.7, 12.0]),
    "Softplus": (B.Softplus, lambda x: mp.log1p(mp.exp(x)), [-80.0, 0.5, 10.0, 1e4]),
    "Tanh": (B.Tanh, mp.tanh, [-6.0, 1e-3, 0.7, 3.0]),
    "Power": (lambda: B.Power(-0.5), lambda x: x**-0.5, [1e-10, 3.0, 1e10]),
    "Cdf": (lambda: B.Cdf(jd.Normal(0.0, 2.0)), lambda x: mp.ncdf(x / 2), [-6.0, -1.0, 2.0]),
    "Chain": (
        lambda: B.Chain([B.Affine(0.0, -2.0), B.Exp()]),
        lambda x: -2 * mp.exp(x),
        [-3.0, 2.0],
    ),
    "Inverse": (lambda: B.Inverse(B.Exp()), mp.log, [1e-3, 3.0, 50.0]),
    "Monotone": (lambda: B.Monotone(cubic), cubic, [-1e6, -1e-20, 0.0, 0.7, 30.0]),
    "subclass": (lambda: Sinh(2.0), lambda x: 2 * mp.sinh(x), [-3.0, 0.5]),
}


@pytest.mark.parametrize("name", MAPS)
def test_values_slopes_and_jacobians_match_mpmath(name):
    build, oracle, points = MAPS[name]
    bijector, x = pickle.loads(pickle.dumps(build())), np.float32(points)

    @jax.jit
    def compute(b, x):
        y, slope = jax.jvp(b.forward, (x,), (jnp.ones_like(x),))
        back = b.inverse(y), jax.grad(lambda y: b.inverse(y).sum())(y)
        return y, slope, b.forward_log_det_jacobian(x), *back, b.inverse_log_det_jacobian(y)

    y, slope, log_det, back, back_slope, back_log_det = compute(bijector, x)
    with mp.workdps(60):
        exact = [mp.mpf(float(point)) for point in x]
        slopes = [mp.diff(oracle, point) for point in exact]
        assert_allclose(y, [float(oracle(point)) for point in exact], rtol=4e-6)
        assert_allclose(slope, np.array(slopes, float), rtol=4e-6)
        assert_allclose(log_det, [float(mp.log(abs(s))) for s in slopes], rtol=4e-6, atol=1e-30)
        # Each inverse is judged at the rounded y that it was given.
        roots = [
            mp.findroot(lambda t, v=v: oracle(t) - float(v), (p, p * (1 + 1e-9) + 1e-40), tol=1e-40)
            for p, v in zip(exact, y, strict=True)
        ]
        slopes = np.array([mp.diff(oracle, root) for root in roots], float)
    assert_allclose(back, np.array(roots, float), rtol=4e-6)
    assert_allclose(back_slope, 1 / slopes, rtol=4e-6)
    assert_allclose(back_log_det, -np.log(abs(slopes)), rtol=4e-6, atol=2e-7)


def test_a_chain_of_vector_and_entrywise_maps():
    matrix, scale = np.float32([[1, 2], [3, -1]]), np.float32([[2, -4], [1, 5], [3, 3]])

    def build(scale):
        return B.Chain([B.Exp(), B.Linear(matrix, 1.0), B.Affine(0.0, scale)])

    chain, x = build(scale), np.float32([0.1, -0.2])
    assert (chain.batch_shape, chain.event_ndims, chain[0].batch_shape) == ((3,), 1, ())
    chex.assert_trees_all_equal(chain, jax.vmap(build)(scale))
    logs = (scale * x) @ matrix.T + 1
    log_det = logs.sum(-1) + np.log(7 * abs(scale.prod(-1)))
    assert_allclose(chain.forward(x), np.exp(logs), rtol=1e-6)
    assert_allclose(chain.inverse(np.exp(logs)), [x] * 3, rtol=1e-5)
    assert_allclose(chain.forward_log_det_jacobian(x), log_det, rtol=1e-6)
    assert_allclose(chain.inverse_log_det_jacobian(np.exp(logs)), -log_det, rtol=1e-6)


def test_a_users_vector_map_gets_its_jacobian_by_autodiff():
    class Shear(B.Bijector):
        event_ndims = 1

        def _forward(self, x):
            return jnp.stack([3 * x[..., 0], x[..., 1] + x[..., 0] ** 2], -1)

    assert_allclose(Shear().forward_log_det_jacobian(np.ones((4, 2))), [np.log(3)] * 4, rtol=1e-6)


@pytest.mark.parametrize(
    ("fn", "y", "x"),
    [
        (lambda x: jnp.log(x - 5), [0.0, np.log(0.5), np.nan], [6.0, 5.5, np.nan]),
        (lambda x: x / jnp.sqrt(1 + x * x), [0.96, -0.6, 2.0], [24 / 7, -0.75, np.nan]),
        (lambda x: x * x, [1.0, 4.0, 9.0], [np.nan] * 3),
    ],
    ids=["NaN on one side", "overflows", "not monotone"],
)
def test_monotone_on_awkward_formulas(fn, y, x):
    assert_allclose(B.Monotone(fn).inverse(y), x, rtol=2e-6)


def test_monotone_differentiates_twice_in_what_it_closes_over():
    def root(a):
        return B.Monotone(lambda x: jnp.exp(a * x)).inverse(np.e)  # 1 / a

    slopes = jax.jit(jax.vmap(lambda a: (jax.grad(root)(a), jax.hessian(root)(a))))
    assert_allclose(slopes(jnp.array([2.0, -0.5])), [[-0.25, -4], [0.25, -16]], rtol=1e-5)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: B.Affine(0.0, [1.0, 0.0]), "Affine: scale .* but got 0.0 at index 1"),
        (lambda: B.Linear([[1, 2], [2, 4]]), "Linear: matrix must be a finite invertible"),
        (lambda: B.Linear(np.eye(2)).forward([1, 2, 3]), "maps vectors of length 2"),
        (lambda: B.Chain([B.Linear(np.eye(2)), B.Linear(np.eye(3))]), "agree on the dimension"),
        (lambda: B.Chain([B.Exp]), "Chain: bijectors must be a Bijector.*Call it"),
        (lambda: B.Cdf(jd.Bernoulli(probs=0.5)), "Cdf: distribution must be continuous"),
        (lambda: B.Monotone(2.0), "Monotone: fn must be a function, but got 2.0"),
    ],
)
def test_bad_arguments(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_bad_traced_parameters_and_points_outside_the_domain_give_nan():
    y = jax.jit(lambda p: B.Power(p).forward(jnp.array([2.0, 2.0, -2.0])))(jnp.array([2.0, 0, 2]))
    np.testing.assert_array_equal(y, [4, np.nan, np.nan])
