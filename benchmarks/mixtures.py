"""Twenty EM steps from one start, beside scikit-learn and gmmx."""

import warnings

import gmmx
import jax.numpy as jnp
import numpy as np
from sklearn.mixture import GaussianMixture

import jaxdist as jd
from benchmarks.harness import Comparison, median_seconds

NUM_POINTS, DIMENSION, NUM_COMPONENTS, NUM_STEPS = 100_000, 8, 16, 20


def comparisons():
    rng = np.random.default_rng(0)
    centres = rng.uniform(-5, 5, (NUM_COMPONENTS, DIMENSION))
    shapes = np.eye(DIMENSION) + rng.normal(0, 0.2, (NUM_COMPONENTS, DIMENSION, DIMENSION))
    labels, noise = (
        rng.integers(NUM_COMPONENTS, size=NUM_POINTS),
        rng.normal(size=(NUM_POINTS, DIMENSION)),
    )
    points = (centres[labels] + np.einsum("nij,nj->ni", shapes[labels], noise)).astype(np.float32)
    on_device, means = jnp.asarray(points), points[:NUM_COMPONENTS]
    weights = np.full(NUM_COMPONENTS, 1 / NUM_COMPONENTS, np.float32)
    identities = np.tile(np.eye(DIMENSION, dtype=np.float32), (NUM_COMPONENTS, 1, 1))
    init = jd.MixtureSameFamily(
        jd.Categorical(probs=weights), jd.MultivariateNormal(means, scale_tril=identities)
    )
    gmmx_init = gmmx.GaussianMixtureModelJax.from_squeezed(means, identities, weights)

    def ours():
        return jd.fit_mixture(
            jd.MultivariateNormal, on_device, NUM_COMPONENTS, init=init, max_steps=NUM_STEPS, tol=0
        )

    def scikit_learn(x=points):
        start = {"weights_init": weights, "means_init": means, "precisions_init": identities}
        options = {
            "max_iter": NUM_STEPS,
            "tol": 0,
            "reg_covar": 0,
            "init_params": "random_from_data",
        }
        return GaussianMixture(NUM_COMPONENTS, **start, **options).fit(x)

    def with_gmmx():
        return gmmx.EMFitter(NUM_STEPS, tol=0.0, reg_covar=0.0).fit(on_device, gmmx_init)

    with warnings.catch_warnings(action="ignore"):  # Stopping after twenty steps is the point.
        seconds, *peer_seconds = median_seconds(ours, scikit_learn, with_gmmx, repeats=5)
        result, exact = ours(), scikit_learn(points.astype(float))
    error = abs(result.params["loc"] - exact.means_).max()
    gap = result.log_likelihood / NUM_POINTS - exact.score(points.astype(float))
    check = f"against float64, means within {error:.1e} and the mean log density {abs(gap):.1e}"
    work = f"EM, {NUM_POINTS:,} points in {DIMENSION} dimensions, {NUM_COMPONENTS} Gaussians"
    for peer, time in zip(("scikit-learn", "gmmx"), peer_seconds, strict=True):
        yield Comparison(work, seconds, peer, time, 6, check, error < 1e-2 and abs(gap) < 1e-4)
