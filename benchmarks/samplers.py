"""Gamma draws, their gradient, and Poisson draws: a million, each with its own parameter."""

import functools
import warnings
from collections.abc import Callable, Iterator

import jax
import jax.numpy as jnp
import numpy as np
from scipy import special, stats
from tensorflow_probability.substrates.jax import distributions as tfd

import jaxdist as jd
from benchmarks.harness import Comparison, median_seconds

SIZE = 1_000_000
KEY = jax.random.key(0)

Sampler = Callable[[jax.Array, jax.Array], jax.Array]

GAMMA: dict[str, Sampler] = {
    "jaxdist": lambda key, a: jd.Gamma(a, 1.0).sample(key),
    "jax.random": jax.random.gamma,
    "TFP": lambda key, a: tfd.Gamma(a, 1.0).sample(seed=key),
}
POISSON: dict[str, Sampler] = {
    "jaxdist": lambda key, rate: jd.Poisson(rate).sample(key),
    "jax.random": jax.random.poisson,
    "TFP": lambda key, rate: tfd.Poisson(rate).sample(seed=key),
}


def log_uniform(low: float, high: float) -> np.ndarray:
    """Values that float32 holds exactly, in float64 for the checks."""
    logs = np.random.default_rng(0).uniform(np.log(low), np.log(high), SIZE)
    return np.exp(logs).astype(np.float32).astype(float)


def gradient(sampler: Sampler) -> Sampler:
    return jax.grad(lambda key, a: sampler(key, a).sum(), argnums=1)


def run(sampler: Sampler, parameter: np.ndarray) -> np.ndarray:
    return np.asarray(jax.jit(sampler)(KEY, jnp.asarray(parameter, jnp.float32)), float)


def compare(
    work: str,
    samplers: dict[str, Sampler],
    parameter: np.ndarray,
    target: float,
    check: tuple[str, bool],
    numpy: Callable[[np.ndarray], np.ndarray] | None = None,
) -> Iterator[Comparison]:
    """Every JAX peer is held to the target, so the fastest one decides."""
    values = jnp.asarray(parameter, jnp.float32)
    runs = {name: functools.partial(jax.jit(f), KEY, values) for name, f in samplers.items()}
    if numpy is not None:
        runs["NumPy"] = functools.partial(numpy, parameter)
    seconds = dict(zip(runs, median_seconds(*runs.values(), repeats=5), strict=True))
    own = seconds.pop("jaxdist")
    for peer, time in seconds.items():
        yield Comparison(work, own, peer, time, None if peer == "NumPy" else target, *check)


def check_uniform(levels: np.ndarray) -> tuple[str, bool]:
    p_value = stats.kstest(levels, "uniform").pvalue
    return f"Kolmogorov-Smirnov p = {p_value:.2f}", p_value > 1e-3


def check_slopes(a: np.ndarray, x: np.ndarray, slopes: np.ndarray) -> tuple[str, bool]:
    """Compare with a central difference of the float64 quantile function."""
    level, step = special.gammainc(a, x), 1e-5 * a
    want = (special.gammaincinv(a + step, level) - special.gammaincinv(a - step, level)) / 2 / step
    error = np.max(np.abs(slopes / want - 1))
    return f"largest relative error {error:.1e} in {len(a):,} slopes", error < 1e-5


def comparisons() -> Iterator[Comparison]:
    # TFP's Poisson sampler asks for float64 whether or not it is enabled.
    warnings.filterwarnings("ignore", "Explicitly requested dtype")
    rng = np.random.default_rng(1)
    a = log_uniform(0.2, 50)
    x = run(GAMMA["jaxdist"], a)
    check = check_uniform(special.gammainc(a, x))
    yield from compare("Gamma draws", GAMMA, a, 2, check, rng.standard_gamma)

    gradients = {name: gradient(sampler) for name, sampler in GAMMA.items()}
    check = check_slopes(a[::50], x[::50], run(gradients["jaxdist"], a)[::50])
    yield from compare("Their gradient in the concentration", gradients, a, 3, check)

    rate = log_uniform(0.2, 1000)
    count, law = run(POISSON["jaxdist"], rate), stats.poisson(rate)
    check = check_uniform(law.cdf(count) - rng.random(SIZE) * law.pmf(count))
    yield from compare("Poisson draws", POISSON, rate, 2.5, check, rng.poisson)
