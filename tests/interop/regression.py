"""A small problem for the network libraries, whose answer is known in closed form."""

import numpy as np
import optax

RNG = np.random.default_rng(0)
X = RNG.normal(size=(64, 1)).astype(np.float32)
Y = (1 + 2 * X[:, 0] + RNG.normal(0, 0.5, 64)).astype(np.float32)
OPTIMIZER, NUM_STEPS = optax.adam(0.05), 300


def loss(law, prior, slope, sign):
    """The model puts out `law`, holds `prior` as a fixed field and `sign` as a trained one."""
    return -(law.log_prob(Y).sum() + prior.log_prob(slope).sum() + sign.log_prob(Y > 0).sum())


def assert_is_the_mode(law, prior, sign):
    """At the mode the line is the ridge estimate, and the scale is that of its residuals."""
    scale, design = float(law.scale[0]), np.c_[np.ones(64), X]
    ridge = np.diag([0, (scale / 0.25) ** 2])
    line = design @ np.linalg.solve(design.T @ design + ridge, design.T @ Y)
    np.testing.assert_allclose(law.loc, line, atol=1e-3)
    np.testing.assert_allclose(scale, np.mean((Y - line) ** 2) ** 0.5, rtol=1e-3)
    np.testing.assert_allclose(sign.probs, np.mean(Y > 0), rtol=1e-3)
    assert (prior.loc, prior.scale) == (0, 0.25)
