"""One conjugate update of ten million values, beside a plain sum of the same statistics."""

import jax
import jax.numpy as jnp
import numpy as np

import jaxdist as jd
from benchmarks.harness import Comparison, median_seconds

SIZE = 10_000_000


def cases():
    """The law of the data, the prior, and the names of the known parameters."""
    beta, dirichlet, gamma = jd.Beta(1.0, 1.0), jd.Dirichlet(np.ones(4)), jd.Gamma(2.0, 1.0)
    probs, identity = [0.1, 0.2, 0.3, 0.4], np.eye(4)
    normal, vector = jd.Normal(3.0, 2.0), jd.MultivariateNormal(np.ones(4), scale_tril=identity)
    yield jd.Bernoulli(probs=0.3), beta, ()
    yield jd.Binomial(20, probs=0.3), beta, ("total_count",)
    yield jd.Categorical(probs=probs), dirichlet, ()
    yield jd.Multinomial(20, probs=probs), dirichlet, ("total_count",)
    yield jd.Poisson(4.0), gamma, ()
    yield jd.Exponential(2.0), gamma, ()
    yield normal, jd.Normal(), ("scale",)
    yield normal, gamma, ("loc",)
    yield normal, jd.NormalGamma(0.0, 1.0, 2.0, 1.0), ()
    yield vector, vector, ("scale_tril",)
    yield vector, jd.Wishart(5.0, scale_tril=identity), ("loc",)
    yield vector, jd.NormalWishart(np.zeros(4), 1.0, 5.0, scale_tril=identity), ()


@jax.jit
def plain_sums(law, x):
    return [terms.sum(0) for terms in law.sufficient_statistics(x)]


@jax.jit
def with_base_measure(law, x):
    """The evidence of counts needs the sum of their log factorials too."""
    counts = jnp.stack([x, law.total_count - x]) if isinstance(law, jd.Binomial) else x
    return plain_sums(law, x), jax.scipy.special.gammaln(counts + 1).sum()


def compare(law, prior, known):
    x = law.sample(jax.random.key(0), SIZE // int(np.prod(law.event_shape))).astype(float)
    model = jd.conjugate(type(law), prior, fixed={name: law[name] for name in known})
    peers = {"a plain sum of the statistics": plain_sums}
    if isinstance(law, jd.Poisson | jd.Binomial | jd.Multinomial):
        peers = {"without log factorials": plain_sums, "a sum with them": with_base_measure}
    runs = (lambda peer=peer: peer(law, x) for peer in peers.values())
    compiled = jax.jit(lambda model, x: model.update(x))
    seconds, eager_seconds, *peer_seconds = median_seconds(
        lambda: compiled(model, x), lambda: model.update(x), *runs, repeats=15
    )
    fitted, exact = model.update(x).map(), np.asarray(x, float)
    name = "stddev" if "loc" in known else "mean"
    error = abs(getattr(fitted, name)() - (exact.std(0) if "loc" in known else exact.mean(0))).max()
    work = f"Update of {type(law).__name__} under {type(prior).__name__}"
    for peer, time in zip(peers, peer_seconds, strict=True):
        ratios = f"{seconds / time:.1f} times the peer, and {eager_seconds / time:.1f} outside jit"
        check = f"{ratios}; the MAP's {name} is within {error:.0e}"
        target = None if peer.startswith("without") else 1 / 3
        yield Comparison(work, seconds, peer, time, target, check, error < 1e-4)


def comparisons():
    for case in cases():
        yield from compare(*case)
