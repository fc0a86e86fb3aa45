"""Gamma quantiles and log densities: a million, each with its own parameter."""

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as npd
from scipy import special, stats
from tensorflow_probability.substrates.jax import distributions as tfd

import jaxdist as jd
from benchmarks.harness import Comparison, median_seconds
from benchmarks.samplers import SIZE, log_uniform


def compiled(function, *arguments):
    function, arguments = jax.jit(function), [jnp.asarray(x, jnp.float32) for x in arguments]
    return lambda: function(*arguments)


def compare(work, runs, want, scale, target, repeats):
    errors = {name: np.nanmax(abs(np.asarray(run()) - want) / scale) for name, run in runs.items()}
    seconds = dict(zip(runs, median_seconds(*runs.values(), repeats=repeats), strict=True))
    own, own_error = seconds.pop("jaxdist"), errors["jaxdist"]
    for peer, time in seconds.items():
        check = f"largest relative error {own_error:.1e}, and {peer}'s {errors[peer]:.1e}"
        yield Comparison(work, own, peer, time, target, check, own_error < 3e-5)


def comparisons():
    rng, a = np.random.default_rng(1), log_uniform(0.2, 50)
    q = rng.uniform(1e-4, 1, SIZE).astype(np.float32).astype(float)
    runs = {
        "jaxdist": compiled(lambda a, q: jd.Gamma(a, 1.0).icdf(q), a, q),
        "SciPy": lambda: special.gammaincinv(a, q),
        "TFP": compiled(lambda a, q: tfd.Gamma(a, 1.0).quantile(q), a, q),
    }
    x = special.gammaincinv(a, q)
    yield from compare("Gamma quantiles", runs, x, x, 2, 5)

    x = x.astype(np.float32).astype(float)
    laws = {"jaxdist": jd.Gamma, "NumPyro": npd.Gamma, "TFP": tfd.Gamma}
    runs = {
        name: compiled(lambda a, x, law=law: law(a, 1.0).log_prob(x), a, x)
        for name, law in laws.items()
    }
    want = stats.gamma.logpdf(x, a)
    yield from compare("Gamma log_prob", runs, want, 1 + abs(want), 0.8, 101)
