import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import special as scipy_special

from jaxdist import special
from jaxdist.special.derivatives import forward_derivatives


@pytest.mark.parametrize("name", special.__all__)
def test_names_and_argument_order_are_scipys(name):
    args = [[[2], [5]], *([3] if "beta" in name else []), [0.125, 0.5, 0.75]]
    want = getattr(scipy_special, name.removeprefix("log_"))(*args)
    got = getattr(special, name)(*args)
    assert got.dtype == np.float32
    np.testing.assert_allclose(got, np.log(want) if "log" in name else want, rtol=1e-5)


def test_host_integers_do_not_wrap():
    for big in (2**40, np.int64(2**40), 10**25):
        np.testing.assert_allclose(special.gammainc(a=big, x=big), 0.5, rtol=1e-5)


@pytest.mark.parametrize(
    ("a", "x", "want"),
    [
        (2, 3, np.float64),
        (np.float32(2), 3, np.float32),
        (np.ones(2, np.float32), [1, 2], np.float32),
        (np.ones(2, np.float32), np.ones(2), np.float64),
        (np.ones(2, np.float16), 3.0, np.float32),
    ],
)
def test_the_result_follows_the_float_inputs(a, x, want):
    with jax.enable_x64(True):
        assert jax.eval_shape(lambda: special.gammainc(a, x)).dtype == want


def test_complex_arguments_are_refused():
    with pytest.raises(TypeError, match="real numbers"):
        special.gammainc(1j, 1.0)


def test_float32_programs_hold_no_float64():
    with jax.enable_x64(True):
        half = np.float32(0.5)
        program = jax.make_jaxpr(jax.grad(special.betaincinv))(half, half, half)
    assert not any(f"f64[{digit}" in str(program) for digit in "123456789")
    assert program.out_avals[0].dtype == np.float32


def test_forward_derivatives_nest_in_reverse_mode_and_hide_an_unused_nan():
    def function(x, y):
        _, cube = jax.lax.while_loop(lambda s: s[0] < 2, lambda s: (s[0] + 1, s[1] * x), (0, x))
        return jnp.where(x > 0, cube * y, jnp.sqrt(-x))

    wrapped = forward_derivatives(function, 2)

    def scanned(x):
        return jax.lax.map(lambda y: wrapped(x, y), jnp.array([2.0, 3.0])).sum()

    assert jax.grad(jax.grad(scanned))(2.0) == 60


def test_a_quantile_keeps_its_second_derivative_inside_a_scan():
    """`gammaincinv(1, p) = -log(1 - p)`, with one argument constant along the scan."""
    p = np.array([0.25, 0.5], np.float32)

    def scanned(p):
        return jax.lax.map(lambda p: special.gammaincinv(1, p), p).sum()

    curvature = jax.jit(jax.grad(lambda p: jax.grad(scanned)(p).sum()))(p)
    np.testing.assert_allclose(curvature, (1 - p) ** -2, rtol=1e-5)
