"""The manual's tables, and a law and a point for each of their rows."""

import functools
import re
from pathlib import Path

import jax
import numpy as np

import jaxdist as jd

DOCS = Path(__file__).parents[2] / "docs"

# No two are equal and none is 0 or 1, so that a swap or a missing reciprocal shows.
SYMBOLS = {
    **{"loc": 0.3, "scale": 0.6, "rate": 1.7, "df": 5.5, "low": -0.4, "high": 2.1},
    **{"a": 2.5, "b": 3.25, "c": 0.2, "m": 4.5, "n": 7, "p": 0.35},
    "mu": np.array([0.1, -0.2]),
    "s": np.array([0.8, 1.5]),
    "ps": np.array([0.25, 0.75]),
    "alpha": np.array([1.5, 4.0]),
    "S": np.array([[2.0, 0.6], [0.6, 0.9]]),
    "F": np.array([[1.5], [-0.5]]),
    "exp": np.exp,
    "diag": np.diag,
    "cholesky": np.linalg.cholesky,
}

_MATRIX = [[3.0, -0.5], [-0.5, 1.25]]
_POINTS = {
    **dict.fromkeys(["ZeroInflated", "Hurdle"], 3),
    "LKJCholesky": [[1.0, 0.0], [0.6, 0.8]],
    **dict.fromkeys(["Binomial", "BetaBinomial", "Geometric", "NegativeBinomial", "Poisson"], 3),
    **dict.fromkeys(["Bernoulli", "Categorical"], 1),
    **dict.fromkeys(["Multinomial", "DirichletMultinomial"], (2, 5)),
    **dict.fromkeys(["OneHotCategorical", "JointTable"], (0, 1)),
    **dict.fromkeys(["Wishart", "InverseWishart"], _MATRIX),
}


def table(heading):
    """The cells of every row of the tables in distributions.md whose first column has this name."""
    text = (DOCS / "distributions.md").read_text()
    bodies = re.findall(rf"^\| {heading} \|.*\n\|---.*\n((?:\|.*\n)+)", text, re.M)
    rows = [re.split(r"(?<!\\)\|", line)[1:-1] for line in "".join(bodies).splitlines()]
    assert rows
    return [[cell.strip().replace("\\|", "|") for cell in row] for row in rows]


def code_in(cell):
    return re.findall(r"`([^`]+)`", cell)


def evaluate(code, library):
    return eval(code, vars(library) | SYMBOLS)


def family_name(code):
    return re.match(r"\w+", code)[0]


CONVERSIONS = table("jaxdist")
_CALLS = [
    *(code_in(row[0])[0] for row in CONVERSIONS),
    "UniformBall(mu, b)",
    "TwoPieceStudentT(df, loc, scale, a)",
    "Hurdle(Poisson(rate), p)",
    "JointTable([[0.125, 0.25], [0.5, 0.125]], [[4, 0], [1, 2]])",
    "NormalGamma(loc, b, a, rate)",
    "NormalWishart(mu, b, df, scale_matrix=S)",
    "Independent(Normal(mu, s), 1)",
    "Transformed(Normal(loc, scale), bijectors.Exp())",
    "FromCdf(lambda x: x**2, 0.0, 1.0)",
]
CALLS = {family_name(call): call for call in reversed(_CALLS)}


def computed(function):
    """The result of one program, which runs once and so is not worth optimizing."""
    return jax.jit(function, compiler_options={"xla_backend_optimization_level": 0})()


@functools.cache
def law_and_log_prob(call):
    def build():
        law = evaluate(call, jd)
        return law, law.log_prob(_point(law))

    return computed(build)


def example(name):
    return law_and_log_prob(CALLS[name])[0]


def point(name):
    """Somewhere inside the support of the family's examples."""
    return _point(example(name))


def _point(law):
    name = type(law).__name__
    if name in _POINTS:
        return np.asarray(_POINTS[name])
    vector = np.array([0.375, 0.625])
    pairs = {"NormalGamma": (0.7, 1.2), "NormalWishart": (vector, np.array(_MATRIX))}
    return pairs.get(name, vector if law.event_shape else 0.7)
