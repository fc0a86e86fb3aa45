"""Chebyshev's bound, the law of large numbers and the central limit theorem, shown by sampling.

Each sampled figure stands beside its exact value. Run: python examples/limit_theorems.py [plot.png]
"""

import sys
from pathlib import Path

import jax
import numpy as np
from matplotlib.figure import Figure

import jaxdist as jd

NUM_RUNS, SIZES = 20_000, (1, 4, 16, 64, 256)


def chebyshev(key):
    """No law has more than 1 / k**2 of its mass k standard deviations or more from its mean."""
    laws = {
        "Normal": jd.Normal(0.0, 1.0),
        "Exponential": jd.Exponential(1.0),
        "Laplace": jd.Laplace(0.0, 1.0),
    }
    multiples = np.array([1.5, 2.0, 3.0])
    print("Chebyshev: the share k standard deviations from the mean, sampled (exact)")
    print(f"{'k':<12}" + "".join(f"{k:<18}" for k in multiples).rstrip())
    print(f"{'the bound':<12}" + "".join(f"{1 / k**2:<18.4f}" for k in multiples).rstrip())
    for name, law in laws.items():
        mean, reach = float(law.mean()), multiples * float(law.stddev())
        distances = abs(np.asarray(law.sample(key, (1_000_000, 1))) - mean)
        exact = law.cdf(mean - reach) + law.sf(mean + reach)
        pairs = zip((distances >= reach).mean(0), exact, strict=True)
        print(f"{name:<12}" + "   ".join(f"{share:.4f} ({truth:.4f})" for share, truth in pairs))


def running_means(law, key):
    """Row n - 1 has each run's mean of its first n draws."""
    draws = np.asarray(law.sample(key, (max(SIZES), NUM_RUNS)), float)
    return draws.cumsum(0) / np.arange(1, len(draws) + 1)[:, None]


def large_numbers(means, cauchy_means, panel):
    """Means settle where the law has one. A mean of Cauchy draws is as wild as one draw."""
    print("\nLarge numbers: the share of means over 0.25 from the centre, sampled (exact)")
    print("   n  Exponential      Cauchy")
    for n in SIZES:
        law = jd.Gamma(n, n)  # Of the mean of n exponential draws.
        light = f"{np.mean(abs(means[n - 1] - 1) > 0.25):.4f} ({law.cdf(0.75) + law.sf(1.25):.4f})"
        heavy = np.mean(abs(cauchy_means[n - 1] - 1) > 0.25)
        print(f"{n:4}  {light}  {heavy:.4f} ({2 * jd.Cauchy(1.0, 1.0).sf(1.25):.4f})")
    counts = np.arange(1, len(means) + 1)
    for name, runs, color in (("Cauchy", cauchy_means, "C1"), ("Exponential", means, "C0")):
        panel.plot(counts, runs[:, :8], color=color, linewidth=0.8)[0].set_label(name)
    panel.set(title="Running means", xlabel="n", ylim=(-3, 5))
    panel.legend()


def central_limit(means, panels):
    """Standardised means of exponential draws approach the normal law, as 1 / sqrt(n)."""
    normal, grid = jd.Normal(0.0, 1.0), np.linspace(-4, 4, 801)
    print("\nCentral limit: the largest gap from the normal cdf")
    print("   n  sampled   exact")
    for n in SIZES:
        scores = np.sort((means[n - 1] - 1) * n**0.5)
        cdfs = np.searchsorted(scores, grid) / NUM_RUNS, jd.Gamma(n, n).cdf(1 + grid / n**0.5)
        sampled, exact = abs(np.array(cdfs) - np.asarray(normal.cdf(grid))).max(1)
        print(f"{n:4}  {sampled:7.4f}  {exact:6.4f}")
        if n in panels:
            jd.plot.density(normal, scores, limits=(-4, 5), ax=panels[n])
            panels[n].set(title=f"n = {n}", xlabel="standardised mean")


def main():
    bound_key, light_key, heavy_key = jax.random.split(jax.random.key(0), 3)
    figure = Figure(figsize=(15, 3.6), layout="constrained")
    paths, *panels = figure.subplots(1, 4)
    chebyshev(bound_key)
    means = running_means(jd.Exponential(1.0), light_key)
    large_numbers(means, running_means(jd.Cauchy(1.0, 1.0), heavy_key), paths)
    central_limit(means, dict(zip(SIZES[::2], panels, strict=True)))

    path = Path(sys.argv[1] if len(sys.argv) > 1 else "build/limit_theorems.png")
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path, dpi=110)
    print(f"Saved {path}")


if __name__ == "__main__":
    main()
