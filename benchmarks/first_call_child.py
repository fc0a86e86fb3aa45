"""Time one first call and print it as JSON: python first_call_child.py CHECKOUT CASE

It imports nothing from `benchmarks`, since the checkout has a package of that name too.
"""

import json
import sys
import time
from functools import partial
from pathlib import Path

import jax
import numpy as np

NUM_VALUES = 200
COMPILED = "/jax/core/compile/backend_compile_duration"
CASES = {
    "gamma": "Gamma fit",
    "student": "StudentT fit",
    "extreme_value": "GeneralizedExtremeValue fit with standard errors",
    "negative_binomial": "NegativeBinomial fit with standard errors",
    "censored_gamma": "right-censored Gamma fit with standard errors",
    "compare": "comparison of five families",
    "goodness_of_fit": "Gamma goodness of fit",
    "mixture": "mixture of two Normals",
    "posterior": "Gamma posterior",
}


def build(jd, case):
    """The call with its inputs ready. It returns results that each have `converged`."""
    rng, key = np.random.default_rng(0), jax.random.key(0)
    positive, real = rng.gamma(3, 1, NUM_VALUES), rng.gumbel(size=NUM_VALUES)
    counts = rng.negative_binomial(3, 0.4, NUM_VALUES)
    two_humps = rng.normal(np.repeat([0, 5], NUM_VALUES // 2))
    prior = {"concentration": jd.Gamma(2.0, 0.5), "rate": jd.Gamma(2.0, 1.0)}
    five = [jd.Normal, jd.LogNormal, jd.Gamma, jd.Weibull, jd.Exponential]
    if case == "censored_gamma":
        positive = jd.Censored.right(np.minimum(positive, 4), positive > 4)

    def goodness_of_fit():
        test = jd.goodness_of_fit(jd.Gamma, positive, key=key)
        jax.block_until_ready(test.p_value)
        return test.fit

    return {
        "gamma": partial(jd.fit, jd.Gamma, positive),
        "student": partial(jd.fit, jd.StudentT, real),
        "extreme_value": partial(jd.fit, jd.GeneralizedExtremeValue, real, stderr=True),
        "negative_binomial": partial(jd.fit, jd.NegativeBinomial, counts, stderr=True),
        "censored_gamma": partial(jd.fit, jd.Gamma, positive, stderr=True),
        "compare": lambda: jd.compare(five, positive).results,
        "goodness_of_fit": goodness_of_fit,
        "mixture": partial(jd.fit_mixture, jd.Normal, two_humps, 2, key=key),
        "posterior": partial(jd.posterior, jd.Gamma, positive, prior=prior),
    }[case]


def timed(call):
    start = time.perf_counter()
    answer = jax.block_until_ready(call())
    return time.perf_counter() - start, answer


def main(checkout, case):
    sys.path.insert(0, checkout)
    import jaxdist as jd

    # An installed jaxdist would stand in silently for one that the checkout lacks.
    if Path(jd.__file__).parent != Path(checkout, "jaxdist"):
        sys.exit(f"jaxdist was imported from {jd.__file__}, not from {checkout}")
    jax.config.update("jax_enable_compilation_cache", False)
    call, events = build(jd, case), []
    jax.block_until_ready(jax.live_arrays())
    jax.monitoring.register_event_duration_secs_listener(lambda name, _, **__: events.append(name))
    first, answer = timed(call)
    programs, (warm, _) = events.count(COMPILED), timed(call)
    converged = all(bool(x.converged) for x in (answer if type(answer) is tuple else [answer]))
    print(json.dumps({"first": first, "warm": warm, "programs": programs, "converged": converged}))


if __name__ == "__main__":
    main(*sys.argv[1:])
