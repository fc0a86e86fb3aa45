"""Kernel density estimates and mean shift, beside SciPy, scikit-learn, KeOps and KDEpy."""

import jax
import jax.numpy as jnp
import numpy as np
from scipy import spatial, special, stats
from sklearn import cluster, neighbors

import jaxdist as jd
from benchmarks.harness import Comparison, median_seconds

NUM_POINTS = 16_384
# The slow peers are timed on this share of the queries.
SLICE = 16


def exact_sum(d, target):
    from pykeops.numpy import LazyTensor

    data, x = np.random.default_rng(d).normal(size=(2, NUM_POINTS, d)).astype(np.float32)
    h, few, on_device = NUM_POINTS ** (-1 / (d + 4)), x[::SLICE], jnp.asarray([data, x])

    def keops():
        gaps = LazyTensor(x[:, None] / np.float32(h)) - LazyTensor(data[None] / np.float32(h))
        return (-0.5 * gaps.sqnorm2()).logsumexp(1)

    in_jax = jax.jit(lambda data, x: jax.scipy.stats.gaussian_kde(data.T).logpdf(x.T))
    sliced = {
        "jax.scipy": lambda: in_jax(data, few),
        "SciPy": lambda: stats.gaussian_kde(data.T).pdf(few.T),
        "scikit-learn": lambda: neighbors.KernelDensity(bandwidth=h).fit(data).score_samples(few),
    }
    peers = dict(
        zip(sliced, SLICE * np.array(median_seconds(*sliced.values(), repeats=3)), strict=True)
    )
    data_, x_ = on_device
    seconds, matrix_seconds, peers["KeOps"] = median_seconds(
        lambda: jd.KDE(data_, h).log_prob(x_), lambda: jd.KDE(data_).log_prob(x_), keops
    )

    squares = spatial.distance.cdist(few, data, "sqeuclidean") / h**2
    exact = (
        special.logsumexp(-squares / 2, 1) - np.log(NUM_POINTS) - d / 2 * np.log(2 * np.pi * h**2)
    )
    error = abs(jd.KDE(data, h).log_prob(x)[::SLICE] - exact).max()
    work = f"Gaussian KDE, {NUM_POINTS:,} by {NUM_POINTS:,} in {d} dimensions"
    check = f"log density within {error:.0e}; {matrix_seconds * 1e3:.0f} ms with Scott's matrix"
    for peer, time in peers.items():
        yield Comparison(work, seconds, peer, time, target, check, error < 1e-4)


def grid():
    from KDEpy import FFTKDE

    data, h = np.random.default_rng(0).normal(size=1_000_000).astype(np.float32), 0.07
    on_device, in_double = jnp.asarray(data), data.astype(float)
    seconds, peer_seconds = median_seconds(
        lambda: jd.KDE(on_device, h).grid(1024),
        lambda: FFTKDE(bw=h).fit(in_double).evaluate(1024),
        repeats=31,
    )
    (axis,), density = jd.KDE(data, h).grid(1024)
    exact = np.array([stats.norm.pdf(in_double, x, h).mean() for x in np.asarray(axis[::16])])
    error = abs(density[::16] - exact).max() / exact.max()
    work, check = "A million points onto a grid of 1,024", f"within {error:.0e} of the exact peak"
    return Comparison(work, seconds, "KDEpy's FFTKDE", peer_seconds, 1, check, error < 1e-4)


def flat_window():
    rng = np.random.default_rng(0)
    centres = 8 * np.stack(np.divmod(np.arange(8), 3), 1)
    data = np.float32(centres[rng.integers(8, size=5_000)] + rng.normal(size=(5_000, 2)))
    peer = cluster.MeanShift(bandwidth=2.0)
    (seconds,) = median_seconds(lambda: jd.mean_shift(data, 2.0, kernel="epanechnikov"))
    (peer_seconds,) = median_seconds(lambda: peer.fit(data).labels_, repeats=2)
    ours = np.asarray(jd.mean_shift(data, 2.0, kernel="epanechnikov").centers)
    # The two rank nearby fixed points differently: by density here, and by count there.
    error = spatial.distance.cdist(ours, peer.cluster_centers_).min(1).max() / 2.0
    check = f"{len(ours)} centres, within {error:.0e} bandwidths of the peer's"
    is_right = len(ours) == len(peer.cluster_centers_) and error < 0.05
    work = "Flat-window mean shift from 5,000 points"
    return Comparison(work, seconds, "scikit-learn", peer_seconds, 30, check, is_right)


def comparisons():
    yield from exact_sum(2, 10)
    yield from exact_sum(16, 8)
    yield grid()
    yield flat_window()
