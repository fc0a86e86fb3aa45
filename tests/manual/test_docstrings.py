"""Each family's docstring has an example, and a density that is evaluated here as it is written."""

import doctest
import inspect
import re

import jax
import numpy as np
import pytest
from scipy import special

import jaxdist as jd
from tests.manual.examples import CALLS, DOCS, computed, example, law_and_log_prob, point

pytestmark = pytest.mark.xdist_group("manual")

FAMILIES = [
    name
    for name in jd.__all__
    if inspect.isclass(family := getattr(jd, name))
    and issubclass(family, jd.Distribution)
    and family not in (jd.Distribution, jd.ExponentialFamily)
]
NOTATION = {
    **{name: getattr(np, name) for name in ("cos", "exp", "log", "pi", "prod", "sqrt", "trace")},
    **{name: getattr(np, name) for name in ("arange", "arcsinh", "diag")},
    "B": lambda *a: np.prod(special.gamma(a)) / special.gamma(sum(a)),
    "C": special.binom,
    "Gamma": special.gamma,
    "I0": special.i0,
    "det": np.linalg.det,
    "erf": special.erf,
    "factorial": special.factorial,
    "grad": jax.grad,
    "inverse": np.linalg.inv,
    "jd": jd,
    "multigamma": lambda a, d: np.exp(special.multigammaln(a, d)),
}


@pytest.mark.parametrize("name", FAMILIES)
def test_there_is_an_example_with_a_result(name):
    examples = doctest.DocTestParser().get_examples(getattr(jd, name).__doc__)
    assert any(f"{name}(" in e.source or f"{name}." in e.source for e in examples)
    assert any(e.want for e in examples)


def arguments_of(law):
    if isinstance(law, jd.FromCdf):
        return {"cdf": law.fn}
    values = {name: getattr(law, name) for name in inspect.signature(type(law)).parameters}
    return {n: np.asarray(v, float) if isinstance(v, jax.Array) else v for n, v in values.items()}


# The estimates have no parameters to write a density in.
@pytest.mark.parametrize("name", [name for name in FAMILIES if name not in ("KDE", "Histogram")])
def test_the_density_is_the_one_written(name):
    law, x = example(name), point(name)
    formula = "\n".join(re.findall(r"^ {4}(.* = .*)", inspect.getdoc(type(law)), re.M))
    names = NOTATION | arguments_of(law) | {"x": x}

    def density():
        exec(formula.replace("p(x) =", "density ="), names)
        return names["density"]

    # Those that call other laws are compiled whole, and the rest is NumPy in float64.
    if ".prob(" in formula or "grad(" in formula:
        names |= {"exp": jax.numpy.exp, "prod": jax.numpy.prod}
        expected = computed(density)
    else:
        expected = density()
    assert expected > 0
    np.testing.assert_allclose(
        law_and_log_prob(CALLS[name])[1], np.log(expected), rtol=0, atol=5e-6
    )


def test_the_reference_lists_every_public_name():
    text = "".join(page.read_text() for page in DOCS.glob("reference/*.md"))
    assert sorted(re.findall(r"^::: jaxdist\.(\w+)$", text, re.M)) == sorted(jd.__all__)
