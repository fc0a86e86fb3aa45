"""`cdf`, `qq`, `pp` and the four together."""

import numpy as np
import pytest
from matplotlib.figure import Figure
from scipy import stats

import jaxdist as jd
from tests.plot.drawn import assert_is_density, curve


def test_four_panels(rng):
    x, reference = rng.normal(3, 2, 50), stats.norm(3, 2)
    axes = jd.plot.diagnostics(jd.Normal(3.0, 2.0), x, axes=Figure().subplots(2, 2))
    density, cdf, qq, pp = axes.flat
    assert [ax.get_title() for ax in axes.flat] == ["Density", "Cumulative", "Q-Q", "P-P"]
    assert_is_density(curve(density, "Normal"), reference)
    assert_is_density(curve(cdf, "Normal"), reference, "cdf")
    nodes, heights = curve(cdf, "data")
    np.testing.assert_allclose(heights, stats.ecdf(x).cdf.evaluate(nodes))
    x, levels = np.sort(x), (np.arange(50) + 0.5) / 50
    np.testing.assert_allclose(qq.lines[0].get_data(), [reference.ppf(levels), x], atol=1e-5)
    np.testing.assert_allclose(pp.lines[0].get_data(), [reference.cdf(x), levels], atol=1e-6)


def test_a_weighted_value_is_in_the_middle_of_its_weight(ax):
    jd.plot.qq(jd.Normal(0.0, 1.0), [2.0, -1.0, 9.0, 0.0], weights=[1, 2, 0, 5], ax=ax)
    expected = stats.norm.ppf([1 / 8, 4.5 / 8, 7.5 / 8]), [-1, 0, 2]
    np.testing.assert_allclose(ax.lines[0].get_data(), expected, atol=1e-6)


def test_thinning_keeps_the_extremes_and_their_digits(ax):
    x = stats.cauchy.ppf((np.arange(200_000) + 0.5) / 200_000)
    quantiles, values = jd.plot.qq(jd.Cauchy(0.0, 1.0), x, ax=ax).lines[0].get_data()
    assert len(values) <= 2000
    np.testing.assert_array_equal([values[:10], values[-10:]], [x[:10], x[-10:]])
    np.testing.assert_allclose(quantiles[-10:], x[-10:], rtol=1e-5)


def test_a_discrete_cdf_is_a_staircase(ax):
    jd.plot.cdf(jd.Geometric(probs=0.4), ax=ax)
    assert_is_density(curve(ax, "Geometric"), stats.geom(0.4, loc=-1), "cdf")
    assert ax.lines[0].get_drawstyle() == "steps-post"


def test_tied_counts_are_one_dot(ax):
    jd.plot.pp(jd.Geometric(probs=0.4), [4, 1, 1, 2], ax=ax)
    expected = stats.geom.cdf([1, 2, 4], 0.4, loc=-1), [0.5, 0.75, 1]
    np.testing.assert_allclose(ax.lines[0].get_data(), expected, rtol=1e-5)


def test_three_axes_are_too_few():
    with pytest.raises(ValueError, match="needs four axes, but got 3"):
        jd.plot.diagnostics(jd.Normal(0.0, 1.0), [0.0], axes=Figure().subplots(3))
