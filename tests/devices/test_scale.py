"""Memory by XLA's own plan, which needs no data, and how often a call compiles."""

import functools

import jax
import numpy as np
import pytest

import jaxdist as jd
from benchmarks.harness import peak_bytes

MODEL = jd.conjugate(jd.Normal, jd.NormalGamma(0.0, 1.0, 2.0, 1.0))


def floats(*shape):
    return jax.ShapeDtypeStruct(shape, np.float32)


@pytest.mark.parametrize("family", [jd.StudentT, jd.Gamma, jd.Weibull])
def test_a_million_fits_take_under_three_times_the_data(family):
    fit = functools.partial(jd.fit, family)
    tenth, whole = (peak_bytes(fit, floats(100, sets)) for sets in (100_000, 1_000_000))
    assert whole <= min(12 * tenth, 3 * 4 * 100 * 1_000_000)


@pytest.mark.parametrize(
    "function",
    [
        MODEL.update,
        lambda x: jd.fit_mixture(jd.MultivariateNormal, x, 4, key=jax.random.key(0), restarts=1),
        jax.grad(lambda x: jd.KDE(x, 0.5).log_prob(x).sum()),
    ],
    ids=["update", "EM", "KDE and its gradient"],
)
def test_memory_grows_linearly(function):
    tenth, whole = (peak_bytes(function, floats(rows, 2)) for rows in (10**6, 10**7))
    assert whole <= 12 * tenth


def test_a_second_call_with_new_values_compiles_nothing(caplog):
    def calls(seed):
        x = np.random.default_rng(seed).gamma(3, size=(53, 3))
        jd.fit(jd.StudentT, x, fixed={"df": 3.0 + seed})
        jd.fit(jd.Gamma, x, prior={"rate": jd.Exponential(1.0 + seed)})
        MODEL.update(x)
        jd.KDE(x, 0.5 + seed).log_prob(x)

    with jax.log_compiles():
        calls(0)
        assert "Compiling" in caplog.text
        caplog.clear()
        calls(1)
    assert caplog.text == ""
