"""Batched fits beside SciPy and TensorFlow Probability."""

import warnings

import jax
import jax.numpy as jnp
import numpy as np
from scipy import stats

import jaxdist as jd
from benchmarks.harness import Comparison, median_seconds
from examples.flights import load_flights

NUM_SETS, NUM_VALUES = 2_000, 1_000
# SciPy's loop is timed on every so-manyth data set, but its answers are checked on all.
TIMED_EVERY = 25
LARGEST_SHORTFALL = 0.02


def scipy_fits(data_sets):
    with warnings.catch_warnings(action="ignore"):
        return [stats.t.fit(values) for values in data_sets]


def beside_scipy(work, run, data_sets, checked, target):
    """Both answers are scored by SciPy's density in float64."""
    timed = [values for values in data_sets if len(values)]
    (seconds,) = median_seconds(run, repeats=15)
    (peer_seconds,) = median_seconds(lambda: scipy_fits(timed[::TIMED_EVERY]), repeats=3)
    peer_seconds *= len(timed) / len(timed[::TIMED_EVERY])

    result = run()
    ours = np.stack([result.params[name] for name in ("df", "loc", "scale")], -1).astype(float)
    shortfall = np.max(
        [
            stats.t.logpdf(data_sets[i], *theirs).sum()
            - stats.t.logpdf(data_sets[i], *ours[i]).sum()
            for i, theirs in zip(checked, scipy_fits(data_sets[i] for i in checked), strict=True)
        ]
    )
    converged = int(np.asarray(result.converged)[checked].sum())
    check = f"{converged:,} of {len(checked):,} converged, at most {shortfall:.2g} below SciPy"
    is_right = converged == len(checked) and shortfall <= LARGEST_SHORTFALL
    return Comparison(work, seconds, "scipy.stats.t.fit", peer_seconds, target, check, is_right)


def student():
    rng = np.random.default_rng(0)
    df, loc, scale = (rng.uniform(*span, NUM_SETS) for span in ((2, 10), (-5, 5), (0.5, 3)))
    data = jnp.asarray(loc + scale * rng.standard_t(df, (NUM_VALUES, NUM_SETS)), jnp.float32)
    data_sets = list(np.asarray(data, float).T)
    work = f"StudentT, {NUM_SETS:,} data sets of {NUM_VALUES:,}"
    return beside_scipy(work, lambda: jd.fit(jd.StudentT, data), data_sets, range(NUM_SETS), 1000)


def aircraft():
    flights = load_flights()

    def run():
        with warnings.catch_warnings(action="ignore", category=jd.FitWarning):
            return jd.fit(jd.StudentT, flights.arr_delay, groups=flights.tailnum, missing="omit")

    data_sets = [delays.dropna().to_numpy() for _, delays in flights.groupby("tailnum").arr_delay]
    checked = [i for i, values in enumerate(data_sets) if len(values) >= 30]
    return beside_scipy(f"StudentT, {len(data_sets):,} aircraft", run, data_sets, checked, 500)


def gamma():
    from tensorflow_probability.substrates.jax import distributions as tfd

    rng = np.random.default_rng(1)
    concentration, rate = rng.uniform(0.5, 20, NUM_SETS), rng.uniform(0.1, 10, NUM_SETS)
    data = jnp.asarray(rng.gamma(concentration, 1 / rate, (NUM_VALUES, NUM_SETS)), jnp.float32)

    @jax.jit
    def peer(data):
        fitted = tfd.Gamma.experimental_fit(data)
        return fitted.concentration, fitted.rate

    compiled = jax.jit(lambda data: jd.fit(jd.Gamma, data))
    seconds, eager_seconds, peer_seconds = median_seconds(
        lambda: compiled(data), lambda: jd.fit(jd.Gamma, data), lambda: peer(data), repeats=501
    )
    result = jd.fit(jd.Gamma, data)
    exact = np.array([stats.gamma.fit(values, floc=0) for values in np.asarray(data, float).T])
    exact = np.stack([exact[:, 0], 1 / exact[:, 2]])
    ours = result.params["concentration"], result.params["rate"]
    error, peer_error = (abs(np.stack(fit) / exact - 1).max() for fit in (ours, peer(data)))
    check = f"largest relative error {error:.1e}, and TFP's {peer_error:.1e}, by SciPy in float64"
    check += f"; {eager_seconds * 1e3:.2f} ms outside jit"
    work = f"Gamma, {NUM_SETS:,} data sets of {NUM_VALUES:,}"
    is_right = bool(result.converged.all()) and error <= max(peer_error, 1e-5)
    return Comparison(work, seconds, "TFP experimental_fit", peer_seconds, 1, check, is_right)


def censored_weibull():
    rng = np.random.default_rng(2)
    concentration, scale = rng.uniform(0.5, 5, NUM_SETS), rng.uniform(1, 100, NUM_SETS)
    lives, follow_ups = scale * rng.weibull(concentration, (2, NUM_VALUES, NUM_SETS))
    times = np.minimum(lives, 1.3 * follow_ups).astype(np.float32)
    flags = lives > 1.3 * follow_ups
    data = jd.Censored.right(jnp.asarray(times), jnp.asarray(flags))
    timed = range(0, NUM_SETS, TIMED_EVERY)

    def peer():
        samples = (stats.CensoredData.right_censored(times[:, i], flags[:, i]) for i in timed)
        with warnings.catch_warnings(action="ignore"):
            return [stats.weibull_min.fit(sample, floc=0) for sample in samples]

    def score(i, *parameters):
        law, x = stats.weibull_min(*parameters), times[:, i].astype(float)
        return np.where(flags[:, i], law.logsf(x), law.logpdf(x)).sum()

    (seconds,) = median_seconds(lambda: jd.fit(jd.Weibull, data), repeats=15)
    (peer_seconds,) = median_seconds(peer, repeats=3)
    result = jd.fit(jd.Weibull, data)
    k, scale = (np.asarray(result.params[name], float) for name in ("concentration", "scale"))
    shortfall = max(
        score(i, *theirs) - score(i, k[i], 0, scale[i])
        for i, theirs in zip(timed, peer(), strict=True)
    )
    check = f"{int(result.converged.sum()):,} converged, at most {shortfall:.2g} below SciPy"
    is_right = bool(result.converged.all()) and shortfall <= LARGEST_SHORTFALL
    work = f"Weibull, {flags.mean():.0%} right-censored, {NUM_SETS:,} data sets of {NUM_VALUES:,}"
    peer_seconds *= NUM_SETS / len(timed)
    return Comparison(work, seconds, "SciPy on CensoredData", peer_seconds, 1000, check, is_right)


def comparisons():
    return (work() for work in (student, aircraft, gamma, censored_weibull))
