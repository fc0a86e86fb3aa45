"""The tables of families say what the code does."""

import inspect
import math
import re

import jax
import numpy as np
import numpyro.distributions
import pytest
from scipy import stats

import jaxdist as jd
from jaxdist.core import constraints, parameters
from tests.manual.examples import (
    CALLS,
    CONVERSIONS,
    code_in,
    computed,
    evaluate,
    example,
    family_name,
    law_and_log_prob,
    point,
    table,
)

# These tests share each family's compiled density.
pytestmark = pytest.mark.xdist_group("manual")

ROWS = {family_name(row[0].strip("`")): row for row in table("Family")}
GROUPS = {row[0]: code_in(row[1]) for row in table("Group")}
COMPOSED = {"FromCdf", "Independent", "MixtureSameFamily", "Transformed", "Truncated"}
COMPOSED |= {"Hurdle", "Shifted", "ZeroInflated"}
USUAL = ("mean", "variance", "stddev", "mode", "entropy")
# Any scalar law with tails has these, and the battery runs them.
FROM_TAILS = ("icdf", "expect", "mean", "variance", "stddev", "entropy")
RANGES = {
    "positive and finite": "`{} > 0`",
    "in [0, inf)": "`{} >= 0`",
    "in (0, inf]": "`0 < {} <= inf`",
    "in [0, 1]": "`0 <= {} <= 1`",
    "in (0, 1]": "`0 < {} <= 1`",
    "in [0, 1)": "`0 <= {} < 1`",
    "in (0, 1)": "`0 < {} < 1`",
    str(constraints.open_simplex): "`{}` inside the simplex",
    "a whole number in [0, inf)": "whole `{} >= 0`",
    str(constraints.simplex): "`{}` on the simplex",
}
SUPPORTS = {
    "All vectors": "finite in every entry",
    "The simplex": str(constraints.simplex),
    "The inside of the simplex": str(constraints.open_simplex),
    "Cholesky factors of correlation matrices": str(constraints.correlation_cholesky),
    "Positive definite matrices": str(constraints.positive_definite),
    "Pairs of mean and precision": "a pair",
    "The box": "in [low, high] in every entry",
    "The ball": "within",
    "The grid of values": "values",
}


def test_every_family_has_a_row():
    assert ROWS.keys() == CALLS.keys() - COMPOSED


@pytest.mark.parametrize("name", ROWS)
def test_signature(name):
    family, shown = getattr(jd, name), []
    for argument in inspect.signature(family).parameters.values():
        if argument.kind is argument.KEYWORD_ONLY and "*" not in shown:
            shown.append("*")
        if argument.default is argument.empty or argument.kind is argument.KEYWORD_ONLY:
            shown.append(argument.name)
        else:
            shown.append(f"{argument.name}={argument.default}".removesuffix(".0"))
    text = ", ".join(shown)
    for group in parameters.spellings(family._fields).values():
        text = text.replace(", ".join(group), "|".join(group))
    assert ROWS[name][0] == f"`{name}({text})`"


@pytest.mark.parametrize("name", sorted(ROWS.keys() - {"JointTable"}))  # It declares no fields.
def test_ranges(name):
    law, expected = example(name), []
    for first, *_ in parameters.spellings(law._fields).values():
        text = str(law._fields[first].constraint).removesuffix(" in every entry")
        if text not in ("finite", str(constraints.positive_definite)):
            expected.append(RANGES[text].format(first))
    expected = ", ".join(expected)
    for requirement in jax.eval_shape(law._requirements):
        if requirement.startswith("df"):
            expected = expected.replace("`df > 0`", "`df > dimension - 1`")
        elif requirement.startswith("low"):
            expected += "`low < high`"
    assert ROWS[name][1] == expected


@pytest.mark.parametrize("name", ROWS)
def test_support(name):
    law, cell = example(name), ROWS[name][2]
    support, names = law.support, law.params | {"inf": math.inf, "pi": math.pi}
    if isinstance(support, constraints.Interval):
        span = code_in(cell)[0]
        ends = np.array([support.low, support.high], float)
        np.testing.assert_allclose(np.array(eval(span[1:-1], names), float), ends, rtol=1e-6)
        assert support.is_discrete == cell.startswith("Integers")
        assert (support.includes_low, support.includes_high) == (span[0] == "[", span[-1] == "]")
    elif isinstance(support, constraints.CountVector):
        assert eval(re.fullmatch("Counts that sum to `(.*)`", cell)[1], names) == support.total
    else:
        assert SUPPORTS[cell] in str(support)


def has(law, method):
    """Traced and not compiled, which is enough to reach a missing formula."""
    if isinstance(law.support, constraints.Interval) and method in FROM_TAILS:
        return has(law, "cdf")
    x = point(type(law).__name__)
    arguments = {"expect": [lambda x: x], "marginal": [0]}
    arguments |= dict.fromkeys(["cdf", "icdf", "mahalanobis"], (x,))
    try:
        jax.eval_shape(lambda: getattr(law, method)(*arguments.get(method, [])))
    except NotImplementedError:
        return False
    return True


@pytest.mark.parametrize("name", ROWS)
def test_methods(name):
    law = example(name)
    found = [
        group
        for group, methods in GROUPS.items()
        if all(hasattr(law, method) for method in methods) and has(law, methods[0])
    ]
    found += [f"no {method}" for method in USUAL if not has(law, method)]
    assert ROWS[name][3] == ", ".join(found)


def scipy_log_prob(code, x):
    law = evaluate(code, stats)
    return law.logpmf(x) if np.asarray(x).dtype.kind == "i" else law.logpdf(x)


def numpyro_log_prob(code, x):
    return computed(lambda: evaluate(code, numpyro.distributions).log_prob(jax.numpy.asarray(x)))


@pytest.mark.parametrize(
    ("ours", "theirs", "log_prob"),
    [
        pytest.param(row[0], cell, log_prob, id=f"{library}-{row[0].strip('`').split('(')[0]}")
        for row in CONVERSIONS
        for library, cell, log_prob in (
            ("scipy", row[1], scipy_log_prob),
            ("numpyro", row[2], numpyro_log_prob),
        )
        if cell
    ],
)
def test_conversion(ours, theirs, log_prob):
    (ours,), (theirs,) = code_in(ours), code_in(ours if theirs == "Same" else theirs)
    x = point(family_name(ours))
    found = law_and_log_prob(ours)[1]
    assert np.isfinite(found)
    # NumPyro subtracts float32 log-gamma values of about 20, each rounded by 2e-6.
    with jax.numpy_rank_promotion("allow"):
        np.testing.assert_allclose(found, log_prob(theirs, x), rtol=0, atol=2e-5)
