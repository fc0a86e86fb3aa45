"""A law as a field and as the output of a Flax NNX model, trained with optax."""

import jax
import jax.numpy as jnp
import pytest

import jaxdist as jd
from tests.interop.regression import NUM_STEPS, OPTIMIZER, X, assert_is_the_mode, loss

try:
    from flax import nnx
except ImportError as error:
    if jax.__version_info__ < (0, 12) or error.name != "jax._src.tree_util":
        raise
    pytest.skip("Flax imports a private name that JAX 0.12 lacks", allow_module_level=True)


class Model(nnx.Module):
    def __init__(self):
        self.layer = nnx.Linear(1, 1, rngs=nnx.Rngs(0))
        self.log_scale = nnx.Param(jnp.zeros(()))
        self.prior = nnx.Variable(jd.Normal(0.0, 0.25))
        # Flax's optimizer fails on a Param that holds any pytree, so each leaf gets its own.
        self.sign = nnx.data(jax.tree.map(nnx.Param, jd.Bernoulli(logits=0.0)))

    def __call__(self, x):
        return jd.Normal(self.layer(x)[:, 0], jnp.exp(self.log_scale[...]))

    def fields(self):
        return self.prior.get_value(), nnx.as_pure(self.sign)


@pytest.mark.usefixtures("rank_promotion")
def test_training_finds_the_mode():
    model = Model()
    optimizer = nnx.Optimizer(model, OPTIMIZER, wrt=nnx.Param)

    def objective(model):
        prior, sign = model.fields()
        return loss(model(X), prior, model.layer.kernel[...], sign)

    @nnx.jit
    def step(model, optimizer):
        optimizer.update(model, nnx.grad(objective)(model))
        return model(X)

    for _ in range(NUM_STEPS):
        law = step(model, optimizer)
    restored = Model()
    nnx.update(restored, nnx.state(model))
    assert_is_the_mode(law, *restored.fields())


def test_a_traced_param_serves_as_an_array():
    def log_density(loc, x):
        return jd.Normal(loc, 2.0).log_prob(x)

    slopes = jax.jit(jax.grad(log_density, (0, 1)))(nnx.Param(jnp.ones(())), nnx.Param(3.0))
    assert jax.tree.leaves(slopes) == [0.5, -0.5]
