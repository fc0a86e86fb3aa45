"""`density` of one variable."""

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from scipy import stats

import jaxdist as jd
from tests.plot.drawn import assert_is_density, curve, labels


def test_curve_and_histogram(ax, rng):
    x, weights = rng.normal(3, 2, 200), rng.random(200)
    edges = np.linspace(x.min(), x.max(), 13)
    drawn = jd.plot.density(jd.Normal(3.0, 2.0), x, weights=weights, bins=edges, ax=ax, color="r")
    assert drawn is ax
    assert_is_density(curve(ax, "Normal"), stats.norm(3, 2))
    expected = np.histogram(x, edges, weights=weights, density=True)[0]
    np.testing.assert_allclose(ax.patches[0].get_data().values, expected)
    assert (labels(ax), ax.lines[0].get_color()) == (["data", "Normal"], "r")


def test_a_fit_over_a_column_with_missing_values(ax, rng):
    x = rng.normal(size=100)
    column = pd.Series([*x, None, None], dtype="Float64", name="height")
    jd.plot.density(jd.fit(jd.Normal, x), column, ax=ax)
    assert_is_density(curve(ax, "Normal"), stats.norm(*stats.norm.fit(x)))
    heights, edges, _ = ax.patches[0].get_data()
    np.testing.assert_allclose(heights, np.histogram(x, edges, density=True)[0])
    assert ax.get_xlabel() == "height"


def test_heavy_tails_are_cut_and_owned_up_to(ax, rng):
    x = rng.standard_cauchy(1000)
    jd.plot.density(jd.Cauchy(0.0, 1.0), x, ax=ax)
    nodes = curve(ax, "Cauchy")[0]
    assert -20 < nodes[0] < stats.cauchy.ppf(0.05)
    assert stats.cauchy.ppf(0.95) < nodes[-1] < 20
    hidden = np.mean((x < nodes[0]) | (x > nodes[-1]))
    heights, edges, _ = ax.patches[0].get_data()
    assert heights @ np.diff(edges) == pytest.approx(1 - hidden)
    assert labels(ax)[0] == f"data, {100 * hidden:.2g}%\nout of view"


def test_one_outlier_does_not_set_the_range(ax, rng):
    jd.plot.density(jd.Normal(0.0, 1.0), [*rng.normal(size=99), 1e6], ax=ax)
    assert ax.get_xlim()[1] < 5
    assert labels(ax)[0] == "data, 1%\nout of view"


def test_data_that_the_law_misses_is_in_view(ax, rng):
    x = rng.normal(30, 1, 100)
    jd.plot.density(jd.Normal(0.0, 1.0), x, ax=ax)
    assert_is_density(curve(ax, "Normal"), stats.norm())
    assert ax.get_xlim()[1] > x.max()


def test_a_narrow_peak_is_not_stepped_over(ax):
    jd.plot.density(jd.Normal(0.3, 1e-3), limits=(-100, 100), ax=ax)
    assert curve(ax, "Normal")[1].max() == pytest.approx(stats.norm.pdf(0, 0, 1e-3), rel=1e-3)
    assert ax.get_xlim() == (-100, 100)


def test_a_pole_does_not_flatten_the_picture(ax):
    jd.plot.density(jd.Beta(0.5, 0.5), ax=ax)
    x, y = curve(ax, "Beta")
    is_drawn = ~np.isnan(y)
    np.testing.assert_allclose(y[is_drawn], stats.arcsine.pdf(x[is_drawn]), rtol=1e-4)
    assert is_drawn[(x > 0.01) & (x < 0.99)].all()
    assert ax.get_ylim()[1] < 10


def test_rounded_values_make_no_comb(ax):
    jd.plot.density(jd.Normal(0.0, 30.0), np.repeat(np.arange(-50, 51), 10), ax=ax)
    heights = ax.patches[0].get_data().values
    np.testing.assert_allclose(heights[heights > 0][:-1], 1 / 101)


def test_few_counts_are_stems_over_bars(ax, rng):
    x = rng.geometric(0.4, 200) - 1
    jd.plot.density(jd.Geometric(probs=0.4), x, ax=ax)
    assert_is_density(curve(ax, "Geometric"), stats.geom(0.4, loc=-1), "pmf")
    values, counts = np.unique(x, return_counts=True)
    bars = [(bar.get_center()[0], bar.get_height()) for bar in ax.patches]
    np.testing.assert_allclose(bars, np.c_[values, counts / 200], atol=1e-12)
    assert (ax.lines[0].get_linestyle(), ax.get_ylabel()) == ("None", "probability")


def test_many_counts_share_bins_of_whole_values(ax, rng):
    jd.plot.density(jd.Geometric(probs=1e-4), rng.geometric(1e-4, 500) - 1, ax=ax)
    assert_is_density(curve(ax, "Geometric"), stats.geom(1e-4, loc=-1), "pmf")
    heights, edges, _ = ax.patches[0].get_data()
    assert set(edges % 1) == {0.5}
    assert heights @ np.diff(edges) == pytest.approx(1)


def test_the_default_axis_is_pyplots(monkeypatch):
    current = Figure().subplots()
    monkeypatch.setattr("matplotlib.pyplot.gca", lambda: current)
    assert jd.plot.density(jd.Normal(0.0, 1.0)) is current
