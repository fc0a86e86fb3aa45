"""Fit a batch of records, and hold each status against the oracle."""

import warnings
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

import jaxdist as jd
from benchmarks.audit import oracle, records, regressions
from benchmarks.audit.applied import APPLIED
from benchmarks.audit.likelihoods import LIKELIHOODS
from benchmarks.audit.regressions import REGRESSIONS, family_named

# In nats. A maximum must stand this far above an edge to count as missed.
HIGHER = 1e-3


class Case(NamedTuple):
    family: str
    draw: Callable
    share: float = 1  # Of the usual number of records.


CASES = {
    **{name: Case(name, records.real) for name in ("Cauchy", "Logistic", "Gumbel")},
    **{name: Case(name, records.real, 2) for name in ("StudentT", "GeneralizedExtremeValue")},
    "GeneralizedPareto": Case("GeneralizedPareto", records.positive, 2),
    **{name: Case(name, records.positive) for name in ("Weibull", "Gamma", "InverseGamma")},
    "Chi2": Case("Chi2", records.unitless),
    "Beta": Case("Beta", records.shares(2)),
    "VonMises": Case("VonMises", records.angles),
    "NegativeBinomial": Case("NegativeBinomial", records.counts, 2),
    "BetaBinomial": Case("BetaBinomial", records.trials(2), 2),
    "DirichletMultinomial": Case("DirichletMultinomial", records.trials(3), 0.5),
    "Dirichlet": Case("Dirichlet", records.shares(3), 0.5),
    "MultivariateStudentT": Case("MultivariateStudentT", records.points, 0.25),
    **{name: Case(name, records.matrices, 0.25) for name in ("Wishart", "InverseWishart")},
    **{
        f"censored {name}": Case(name, records.censored(records.positive))
        for name in ("Weibull", "LogNormal", "Gamma")
    },
    **{
        f"censored {name}": Case(name, records.censored(records.real))
        for name in ("Normal", "Logistic", "Gumbel")
    },
    "two Normals": Case("mixture", records.two_humps, 0.5),
}
# A case's place is its seed, so new ones go last.
NAMES = [*CASES, *(name for name in REGRESSIONS if "Shifted" not in name)]
CASES |= {
    name: Case(name, records.real)
    for name in (
        "PearsonIII",
        "GeneralizedLogistic",
        "Shifted LogNormal",
        "Shifted Weibull",
        "Shifted Gamma",
    )
}
_DRAWS = {
    "Shifted LogLogistic": records.real,
    "Shifted InverseGamma, Shifted InverseGaussian, Shifted Rice": records.real,
    "censored Shifted Weibull, censored Shifted LogNormal": records.cut_short(records.real),
    "SkewNormal, TwoPieceStudentT, JohnsonSU, GeneralizedNormal": records.real,
    "LogLogistic, Gompertz, GeneralizedGamma, Rice, HalfCauchy": records.positive,
    "FisherSnedecor": records.ratios,
    "RelaxedBernoulli, ContinuousBernoulli": records.shares(2),
    "ZeroInflated Poisson, ZeroInflated NegativeBinomial": records.with_zeros(records.counts),
    "Hurdle Poisson, Hurdle NegativeBinomial": records.with_zeros(records.counts),
    "ZeroInflated Gamma": records.with_zeros(records.positive),
}
CASES |= {
    name: Case(name.removeprefix("censored "), draw, records.FEWER)
    for names, draw in _DRAWS.items()
    for name in names.split(", ")
}
NAMES += [name for name in (*CASES, *REGRESSIONS) if name not in NAMES]


class Finding(NamedTuple):
    status: jd.Status
    is_false: bool  # It says CONVERGED, and is not.
    has_missed: bool  # It does not, and there is an interior maximum that it should have found.


def in_float64(params):
    return {name: np.asarray(value, float) for name, value in params.items()}


def fit(family, batch):
    def stacked(arrays):
        return np.stack([np.resize(x, (records.LONGEST, *x.shape[1:])) for x in arrays], 1)

    weights = np.arange(records.LONGEST)[:, None] < [len(record.values) for record in batch]
    data, fixed = stacked(record.values for record in batch), {}
    if batch[0].high is not None:
        high = stacked(record.high for record in batch)
        is_right = ((high == data) | (high == np.inf)).all()  # Which compiles far less.
        data = jd.Censored.right(data, high > data) if is_right else jd.Censored(data, high)
    if family == "GeneralizedPareto":
        fixed = {"loc": 0.0}
    if family in ("BetaBinomial", "DirichletMultinomial"):
        data, fixed = (
            data[..., 0] if family == "BetaBinomial" else data,
            {"total_count": data.sum(-1)},
        )
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", jd.FitWarning)
        if family == "mixture":
            result = jd.fit_mixture(jd.Normal, data, 2, weights=weights, key=jax.random.key(0))
            return np.asarray(result.status), in_float64(result.params), np.ones(len(batch), bool)
        result = jd.fit(family_named(family), data, weights=weights, fixed=fixed, stderr=True)
    law = result.distribution[0] if "total_count" in fixed else result.distribution
    return answers(result, law.params)


def answers(result, params):
    """The statuses, the parameters, and whether each data set has all its standard errors."""
    count = len(result.status)
    has_errors = [np.isfinite(x).reshape(count, -1) for x in jax.tree.leaves(result.stderr)]
    return np.asarray(result.status), in_float64(params), np.hstack(has_errors).all(1)


def _roundings(likelihood, params):
    """How the coordinates move when one parameter moves to the next float."""
    point, moves = np.array(likelihood.locate(params)), []
    for name, value in params.items():
        for entry in np.eye(value.size).reshape(-1, *value.shape):
            nudged = value + entry * np.spacing(value.astype(jnp.result_type(float)))
            moves.append(likelihood.locate(params | {name: nudged}) - point)
    return np.array(moves)


def _is_near(peak, height, point, roundings):
    """Within the share of a standard error that CONVERGED claims, or as near as rounding allows."""
    share = 1e-4 if jax.config.jax_enable_x64 else 0.01
    if (abs(peak.point - point) <= share * peak.stderr + 4 * abs(roundings).sum(0)).all():
        return True
    return height(point) >= min(height(peak.point + move) for move in roundings)


def examine(likelihood, record, status, params, has_errors):
    height, status = oracle.total(likelihood, record), jd.Status(status)
    own = oracle.Peak(None, -np.inf, None)
    if all(np.isfinite(value).all() for value in params.values()):
        point = np.array(likelihood.locate(params))
        own = oracle.climb(height, point)
    if status == jd.Status.CONVERGED:
        if own.stderr is None:  # Only a flat direction excuses that, and it leaves no errors.
            return Finding(status, has_errors or not own.height < height(point) + 1e-4, False)
        is_near = _is_near(own, height, point, _roundings(likelihood, params))
        return Finding(status, not (is_near and has_errors), False)
    least = (
        height(point) + HIGHER
        if status == jd.Status.BOUNDARY and own.point is not None
        else -np.inf
    )
    values = record.values if record.high is None else np.r_[record.values, record.high]
    values = values if record.high is None else values[np.isfinite(values)]
    starts = likelihood.starts(values) if np.ptp(values, 0).all() else []
    peaks = [own, *(oracle.climb(height, start) for start in starts)]
    return Finding(status, False, any(p.stderr is not None and p.height > least for p in peaks))


def audit(name, count, seed=0):
    """The records of one case, and what was found of each."""
    seed = [seed, NAMES.index(name)]
    if name in CASES:
        family, draw, share = CASES[name]
        batch = records.draw_many(draw, round(share * count), seed)
        statuses, params, has_errors = fit(family, batch)
        pairs = [((LIKELIHOODS | APPLIED)[family], record) for record in batch]
    else:
        case = REGRESSIONS[name]
        batch = regressions.draw_many(case, round(case.share * count), seed)
        result = regressions.fit(case, batch)
        statuses, params, has_errors = answers(result, result.params)
        pairs = [(regressions.likelihood_of(case, x), records.Record(x.values)) for x in batch]
    with np.errstate(all="ignore"):
        return batch, [
            examine(*pair, statuses[i], {n: x[i] for n, x in params.items()}, has_errors[i])
            for i, pair in enumerate(pairs)
        ]
