"""Fit 1,000 simulated data sets of 200 values from each family, in float32.

A fit is recovered if it converged to a log-likelihood no lower than the true parameters'. It is
false if it is called converged and a float64 ascent from it gains more than rounding explains.
Run: python -m benchmarks.recovery [family ...]
"""

import sys
import warnings

import jax
import jax.numpy as jnp
import numpy as np

import jaxdist as jd

NUM_SETS, NUM_VALUES, DIMENSION = 1_000, 200, 3
LEAST_RECOVERED = 0.999
# In nats. One standard error away from the maximum costs 0.5.
ROUNDING = 0.01


def cases(rng):
    """For each family, its true parameters and the names of those that the fit is told."""

    def log_uniform(low, high, *shape):
        return np.exp(rng.uniform(np.log(low), np.log(high), (NUM_SETS, *shape)))

    def shape(*size):
        return log_uniform(0.3, 100, *size)

    def uniform(low, high, *size):
        return rng.uniform(low, high, (NUM_SETS, *size))

    scale, scales = log_uniform(1e-6, 1e6), log_uniform(1e-6, 1e6, DIMENSION)
    placed = {"loc": scale * uniform(-10, 10), "scale": scale}
    extreme = placed | {"concentration": uniform(-0.4, 1)}
    loc = scales * uniform(-10, 10, DIMENSION)
    tril = scales[..., None] * (
        np.eye(DIMENSION) + np.tril(uniform(-1, 1, DIMENSION, DIMENSION), -1)
    )
    odds, trials = {"probs": uniform(0.05, 0.95)}, {"total_count": np.floor(log_uniform(5, 100))}
    classes = {"probs": rng.dirichlet([4.0] * DIMENSION, NUM_SETS)}
    pair = {"concentration1": shape(), "concentration0": shape()}
    count, matrix = shape(), {"df": DIMENSION + shape(), "scale_tril": tril}
    free = {
        jd.Normal: placed,
        jd.Laplace: placed,
        jd.Logistic: placed,
        jd.Cauchy: placed,
        jd.Gumbel: placed,
        jd.StudentT: placed | {"df": shape()},
        jd.LogNormal: {"loc": np.log(scale), "scale": log_uniform(0.01, 3)},
        jd.Uniform: {"low": placed["loc"], "high": placed["loc"] + scale},
        jd.VonMises: {"loc": uniform(-3, 3), "concentration": shape()},
        jd.Exponential: {"rate": scale},
        jd.HalfNormal: {"scale": scale},
        jd.Chi2: {"df": shape()},
        jd.Gamma: {"concentration": shape(), "rate": scale},
        jd.InverseGamma: {"concentration": shape(), "scale": scale},
        jd.Weibull: {"concentration": shape(), "scale": scale},
        jd.Pareto: {"concentration": shape(), "scale": scale},
        jd.Beta: pair,
        jd.GeneralizedExtremeValue: extreme,
        jd.Bernoulli: odds,
        jd.Geometric: odds,
        jd.Poisson: {"rate": log_uniform(0.1, 1e6)},
        jd.NegativeBinomial: {
            "total_count": count,
            "logits": np.log(log_uniform(0.5, 1e4) / count),
        },
        jd.Categorical: classes,
        jd.OneHotCategorical: classes,
        jd.Dirichlet: {"concentration": shape(DIMENSION)},
        jd.MultivariateNormal: {"loc": loc, "scale_tril": tril},
        jd.MultivariateNormalDiag: {"loc": loc, "scale_diag": scales},
        jd.MultivariateStudentT: {"df": shape(), "loc": loc, "scale_tril": tril},
        jd.Wishart: matrix,
        jd.InverseWishart: matrix,
        jd.UniformBox: {"low": loc, "high": loc + scales},
        jd.UniformBall: {"center": scale[:, None] * uniform(-10, 10, DIMENSION), "radius": scale},
    }
    return [(family, params, ()) for family, params in free.items()] + [
        (jd.GeneralizedPareto, extreme, ("loc",)),
        (jd.Binomial, trials | odds, trials),
        (jd.BetaBinomial, trials | pair, trials),
        (jd.Multinomial, trials | classes, trials),
        (jd.DirichletMultinomial, trials | {"concentration": shape(DIMENSION)}, trials),
    ]


def in_float64(tree):
    return jax.tree.map(lambda x: jnp.asarray(x, jnp.float64), tree)


def study(family, params, known):
    truth = family(**params)
    x = truth.sample(jax.random.key(0), (NUM_VALUES,))
    fixed = {name: getattr(truth, name)[None] for name in known}
    result = jd.fit(family, x, fixed=fixed, stderr=True)
    with jax.enable_x64():
        x, fixed, fitted, true = in_float64((x, fixed, result.distribution, truth))
        init = {name: leaf for name, leaf in fitted.params.items() if name not in known}
        polished = jd.fit(family, x, fixed=fixed, init=init).distribution
        ours, true, best = (np.asarray(d.log_prob(x).sum(0)) for d in (fitted, true, polished))
    converged = np.asarray(result.converged)
    # Rounding a fitted end of the support can leave its own value just outside, in float64.
    ours = np.where(np.isinf(ours), result.log_likelihood, ours)
    recovered = converged & ~(ours < true - ROUNDING) & np.isfinite(ours)
    false = converged & (best > ours + ROUNDING)
    scores = [(x - getattr(truth, n)) / result.stderr[n] for n, x in result.params.items()]
    scores = np.concatenate([np.ravel(score) for score in scores])
    scores = scores[~np.isnan(scores)]
    coverage = f"{(abs(scores) <= 1.96).mean():.1%}" if len(scores) else "none"
    on_boundary = int((result.status == jd.Status.BOUNDARY).sum())
    print(
        f"| {family.__name__} | {recovered.sum():,} | {on_boundary} | {false.sum()} | {coverage} |",
        flush=True,
    )
    return recovered.mean() >= LEAST_RECOVERED and not false.any()


def main(names):
    warnings.simplefilter("ignore", jd.FitWarning)
    print("| Family | Recovered | On a boundary | False | Coverage of 95% intervals |")
    print("|---|---|---|---|---|")
    chosen = [c for c in cases(np.random.default_rng(0)) if not names or c[0].__name__ in names]
    passed = [study(*case) for case in chosen]
    return int(not all(passed))


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
