"""Learn the strokes of handwritten digits, with an autoencoder whose code is a Dirichlet draw.

The model is latent Dirichlet allocation: an image mixes a few strokes, and each unit of its ink
falls on a pixel of one. The gradient of the evidence lower bound passes through the draws.
The data is Alpaydin and Kaynak's, from the UCI repository, and comes with scikit-learn.
Run: python examples/variational.py [plot.png]
"""

import sys
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import optax
from matplotlib.figure import Figure
from sklearn.datasets import load_digits
from sklearn.decomposition import LatentDirichletAllocation

import jaxdist as jd

NUM_STROKES, CONCENTRATION = 12, 0.5
NUM_STEPS, BATCH_SIZE, WIDTH = 2_000, 64, 64


def encode(params, counts):
    """The approximate posterior of each image's shares of the strokes."""
    ink = counts.sum(-1, keepdims=True)
    hidden = jnp.tanh((32 * counts / ink - 0.5) @ params["hidden"] + params["bias"])
    return jd.Dirichlet(CONCENTRATION + ink * jax.nn.softmax(hidden @ params["output"]))


def lower_bound(params, counts, key):
    posterior, prior = encode(params, counts), jd.Dirichlet(jnp.full(NUM_STROKES, CONCENTRATION))
    pixels = posterior.sample(key) @ jax.nn.softmax(params["strokes"])
    likelihood = jd.Multinomial(counts.sum(-1), probs=pixels).log_prob(counts)
    return (likelihood - jd.kl_divergence(posterior, prior)).mean()


@jax.jit
def train(key, counts):
    shapes = {"hidden": (64, WIDTH), "bias": (WIDTH,), "output": (WIDTH, NUM_STROKES)}
    shapes["strokes"] = (NUM_STROKES, 64)
    *keys, step_key = jax.random.split(key, len(shapes) + 1)
    params = {
        name: 0.1 * jax.random.normal(own_key, shape)
        for own_key, (name, shape) in zip(keys, shapes.items(), strict=True)
    }
    optimizer = optax.adam(optax.cosine_decay_schedule(0.02, NUM_STEPS))

    def step(carry, key):
        (params, state), (row_key, draw_key) = carry, jax.random.split(key)
        batch = jax.random.choice(row_key, counts, (BATCH_SIZE,))
        loss, grads = jax.value_and_grad(lambda p: -lower_bound(p, batch, draw_key))(params)
        updates, state = optimizer.update(grads, state)
        return (optax.apply_updates(params, updates), state), -loss

    start = params, optimizer.init(params)
    (params, _), bounds = jax.lax.scan(step, start, jax.random.split(step_key, NUM_STEPS))
    return params, bounds


def main():
    counts = load_digits().data
    seen, held_out = counts[:1500], counts[1500:]
    params, bounds = train(jax.random.key(0), seen)
    first, last = np.mean(bounds[:10]), np.mean(bounds[-100:])
    print(f"The lower bound rose from {first:.1f} to {last:.1f} nats an image")

    # Each model sees a random half of a new image's ink, and must place the other half.
    shown = np.random.default_rng(0).binomial(held_out.astype(int), 0.5)
    hidden = held_out - shown
    strokes, posteriors = np.asarray(jax.nn.softmax(params["strokes"])), encode(params, shown)
    peer = LatentDirichletAllocation(NUM_STROKES, doc_topic_prior=CONCENTRATION, random_state=0)
    peer.set_params(max_iter=20).fit(seen)
    peer_strokes = peer.components_ / peer.components_.sum(1, keepdims=True)
    forecasts = {
        "the mean image": (seen.sum(0) + 1) / (seen.sum(0) + 1).sum(),
        "scikit-learn's LDA": peer.transform(shown) @ peer_strokes,
        "this autoencoder": np.asarray(posteriors.mean()) @ strokes,
    }
    print(f"\nPerplexity of the hidden ink in {len(held_out)} new images, of 64 pixels")
    for name, pixels in forecasts.items():
        print(f"{name:>20}: {np.exp(-(hidden * np.log(pixels)).sum() / hidden.sum()):.2f}")

    figure = Figure(figsize=(12, 3.6), layout="constrained")
    left, right = figure.subfigures(1, 2, width_ratios=(2, 1))
    left.suptitle("The strokes")
    for index, panel in enumerate(left.subplots(2, NUM_STROKES // 2).flat):
        panel.imshow(strokes[index].reshape(8, 8), cmap="gray_r")
        panel.set(title=index, xticks=[], yticks=[])
    chief = int(posteriors[0].mean().argmax())
    prior = jd.Dirichlet(np.full(NUM_STROKES, CONCENTRATION))
    panel = jd.plot.prior_posterior(posteriors[0], prior=prior, entry=chief, ax=right.subplots())
    panel.set(title="One new image", xlabel=f"share of stroke {chief}", ylim=(0, 15))

    path = Path(sys.argv[1] if len(sys.argv) > 1 else "build/variational.png")
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path, dpi=110)
    print(f"Saved {path}")


if __name__ == "__main__":
    main()
