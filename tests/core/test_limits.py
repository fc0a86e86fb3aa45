"""Sizes that are refused before anything is compiled or allocated."""

import jax
import numpy as np
import pytest

import jaxdist as jd
from jaxdist.special import platform

KEY = jax.random.key(0)
X, CODES = np.arange(100.0), np.arange(100) % 2
MODEL = jd.conjugate(jd.Poisson, jd.Gamma(1.0, 1.0))
COUNT, VALUES = "268,435,456", "2,147,483,647"
REFUSED = {
    "groups": (lambda: jd.fit(jd.Normal, X, groups=CODES, num_groups=10**9), COUNT),
    "groups of an update": (lambda: MODEL.update(X, groups=CODES, num_groups=10**9), COUNT),
    "groups by columns": (
        lambda: jd.fit(jd.Normal, np.ones((2, 10**4)), groups=[0, 1], num_groups=10**5),
        COUNT,
    ),
    "classes": (lambda: jd.fit(jd.Categorical, CODES, num_categories=10**10), COUNT),
    "classes by data sets": (
        lambda: jd.fit(jd.Categorical, CODES[None], num_categories=10**8),
        VALUES,
    ),
    "components": (lambda: jd.fit_mixture(jd.Normal, X, 10**6, key=KEY), "65,536"),
    "restarts": (lambda: jd.fit_mixture(jd.Normal, X, 2, key=KEY, restarts=10**9), COUNT),
    "samples": (lambda: jd.goodness_of_fit(jd.Normal, X, key=KEY, num_samples=10**10), COUNT),
    "clusters": (lambda: jd.mean_shift(X, 1.0, max_clusters=2 * 10**9), COUNT),
    "steps": (lambda: jd.mean_shift(X, 1.0, max_steps=2**31), VALUES),
    "steps of a fit": (lambda: jd.fit(jd.Gamma, X, max_steps=2**31), VALUES),
    "nodes": (lambda: jd.posterior(jd.Gamma, X + 1, prior={}, num_nodes=10**5), VALUES),
    "draws": (lambda: jd.Normal().sample(KEY, 2**31), VALUES),
    "draws of a batch": (lambda: jd.Gamma([1.0, 2.0], 1.0).sample(KEY, 2**30), VALUES),
    "draws of vectors": (lambda: jd.Dirichlet([1.0, 2.0]).sample_and_log_prob(KEY, 2**30), VALUES),
    "draws of pairs": (lambda: jd.NormalGamma(0.0, 1.0, 2.0, 1.0).sample(KEY, 2**31), VALUES),
    "draws of an estimate": (lambda: jd.KDE(X, 1.0).sample(KEY, 2**31), VALUES),
}


@pytest.mark.parametrize("name", REFUSED)
def test_a_refusal_names_the_limit(name):
    call, limit = REFUSED[name]
    with pytest.raises(ValueError, match=f"the limit is {limit}"):
        call()


def test_an_accelerator_draws_more_unless_positions_overflow(monkeypatch):
    monkeypatch.setattr(platform, "is_cpu", lambda: False)
    assert jax.eval_shape(lambda: jd.Normal().sample(KEY, (2**16, 2**16))).size == 2**32
    with pytest.raises(ValueError, match=f"the limit is {VALUES}"):
        jax.eval_shape(lambda: jd.Gamma(2.0, 1.0).sample(KEY, (2**16, 2**15)))
