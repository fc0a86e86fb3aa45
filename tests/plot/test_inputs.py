"""Bad input is named, before anything is drawn."""

import sys

import jax
import numpy as np
import pytest

import jaxdist as jd


@pytest.mark.parametrize("name", ["density", "cdf", "qq", "pp"])
@pytest.mark.parametrize(
    ("data", "weights", "message"),
    [
        ([[1.0, 2.0]], None, r"must have shape \(n,\)"),
        ([np.nan], None, "empty, or all missing"),
        ([np.inf], None, "data"),
        ([1.0, 2.0], [1.0], r"weights must have shape \(2,\)"),
        ([1.0, 2.0], [1.0, -1.0], "weights"),
        (None, [1.0], "weights but no data"),
    ],
)
def test_bad_data(name, data, weights, message):
    with pytest.raises(ValueError, match=f"plot.{name}.*{message}"):
        getattr(jd.plot, name)(jd.Normal(0.0, 1.0), data, weights=weights, ax=object())


@pytest.mark.parametrize("limits", [(1, 0), (0, np.inf), (0, 1, 2), (0, None)])
def test_bad_limits(limits):
    with pytest.raises(ValueError, match="limits must be a pair"):
        jd.plot.density(jd.Normal(0.0, 1.0), limits=limits, ax=object())


def test_laws_that_cannot_be_drawn(ax):
    normal = jd.Normal(0.0, 1.0)
    with pytest.raises(TypeError, match="the class Normal"):
        jd.plot.density(jd.Normal, ax=ax)
    with pytest.raises(TypeError, match="censored"):
        jd.plot.density(normal, jd.Censored([0.0], [1.0]), ax=ax)
    with pytest.raises(ValueError, match=r"batch shape \(2,\)"):
        jd.plot.density(jd.Normal([0.0, 1.0], 1.0), ax=ax)
    with pytest.raises(ValueError, match="NaN parameters"):
        jd.plot.density(jax.tree.map(lambda _: np.float32("nan"), normal), ax=ax)
    with pytest.raises(ValueError, match=r"Use plot\.simplex"):
        jd.plot.density(jd.Dirichlet([1.0, 1.0, 1.0]), ax=ax)
    with pytest.raises(ValueError, match="law of proportions"):
        jd.plot.simplex(normal, ax=ax)
    assert not ax.has_data()


def test_without_matplotlib(monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib.pyplot", None)
    with pytest.raises(ImportError, match=r"pip install .*\[plot\]"):
        jd.plot.density(jd.Normal(0.0, 1.0))
