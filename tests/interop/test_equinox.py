"""A law as a field and as the output of an Equinox model, trained with optax."""

import equinox as eqx
import jax
import jax.numpy as jnp

import jaxdist as jd
from tests.interop.regression import NUM_STEPS, OPTIMIZER, X, assert_is_the_mode, loss


class Model(eqx.Module):
    layer: eqx.nn.Linear
    log_scale: jax.Array
    prior: jd.Normal
    sign: jd.Bernoulli

    def __call__(self, x):
        return jd.Normal(jax.vmap(self.layer)(x)[:, 0], jnp.exp(self.log_scale))


def test_training_finds_the_mode(tmp_path):
    layer = eqx.nn.Linear(1, 1, key=jax.random.key(0))
    start = Model(layer, jnp.zeros(()), jd.Normal(0.0, 0.25), jd.Bernoulli(logits=0.0))

    @eqx.filter_jit
    def step(model, state):
        grads = eqx.filter_grad(
            lambda m: loss(m(X), jax.lax.stop_gradient(m.prior), m.layer.weight, m.sign)
        )
        updates, state = OPTIMIZER.update(grads(model), state)
        model = eqx.apply_updates(model, updates)
        return model, state, model(X)

    model, state = start, OPTIMIZER.init(start)
    for _ in range(NUM_STEPS):
        model, state, law = step(model, state)
    eqx.tree_serialise_leaves(tmp_path / "model", model)
    restored = eqx.tree_deserialise_leaves(tmp_path / "model", start)
    assert_is_the_mode(law, restored.prior, restored.sign)
    assert eqx.tree_at(lambda m: m.prior.scale, model, jnp.float32(2)).prior.scale == 2
