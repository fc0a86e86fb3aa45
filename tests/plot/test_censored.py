"""Censored data against lifelines' Kaplan-Meier curve, and against a maximum found by SciPy."""

import numpy as np
import pytest
from matplotlib.figure import Figure
from scipy import optimize, stats

import jaxdist as jd
from tests.plot.drawn import curve, labels

LAW, REFERENCE = jd.Exponential(0.125), stats.expon(scale=8)
RNG = np.random.default_rng(0)
# Whole numbers, so that events, exits and entries tie.
TIMES, ALIVE = np.ceil(RNG.exponential(8, 200)), RNG.random(200) < 0.3
WEIGHTS, ENTRY = RNG.integers(1, 4, 200), np.floor(RNG.random(200) * np.minimum(TIMES, 5))


def height(ax, label, x):
    return np.interp(x, *curve(ax, label))


@pytest.mark.parametrize("entry", [None, ENTRY], ids=["whole", "truncated"])
def test_kaplan_meier_with_ties_and_weights(ax, entry):
    lifelines = pytest.importorskip("lifelines", reason="it needs pandas below 3")
    peer = lifelines.KaplanMeierFitter().fit(TIMES, ~ALIVE, weights=WEIGHTS, entry=entry)
    data = jd.Censored.right(np.append(TIMES, np.nan), np.append(ALIVE, False))
    truncation = None if entry is None else (np.append(entry, 0), None)
    jd.plot.survival(LAW, data, weights=np.append(WEIGHTS, 9), truncation=truncation, ax=ax)
    assert labels(ax) == ["Kaplan-Meier", "censored", "Exponential"]
    x = np.arange(TIMES.max()) + 0.5
    np.testing.assert_allclose(height(ax, "Kaplan-Meier", x), peer.predict(x), atol=1e-12)
    marks, heights = curve(ax, "censored")
    np.testing.assert_array_equal(marks, np.unique(TIMES[ALIVE]))
    np.testing.assert_allclose(heights, peer.predict(marks), atol=1e-12)
    x, y = curve(ax, "Exponential")
    np.testing.assert_allclose(y, REFERENCE.sf(x), rtol=1e-5)


def test_left_censoring_is_the_mirror_image(ax):
    jd.plot.cdf(LAW, jd.Censored.left(TIMES, ALIVE), ax=ax)
    mirrored = stats.ecdf(stats.CensoredData.right_censored(-TIMES, ALIVE))
    x = np.arange(1, TIMES.max()) + 0.5
    np.testing.assert_allclose(height(ax, "reverse Kaplan-Meier", x), mirrored.sf.evaluate(-x))


def test_after_a_late_entry_both_curves_are_conditional(ax):
    jd.plot.survival(LAW, [5.0, 6.0, 9.0], truncation=([5.0, 4.0, 7.0], None), ax=ax)
    np.testing.assert_allclose(height(ax, "Kaplan-Meier", [4.5, 5.5, 6.5]), [1, 0.5, 0])
    x, y = curve(ax, "Exponential")
    np.testing.assert_allclose(y, REFERENCE.sf(x) / REFERENCE.sf(4), rtol=1e-5)
    assert ax.get_ylabel() == "survival probability, given 4 is reached"


def test_the_curve_and_the_view_end_with_a_record_that_is_mostly_censored(ax):
    data = jd.Censored.right([0.1, 0.2, 0.3], [False, False, True])
    jd.plot.survival(LAW, data, weights=[1, 1, 98], ax=ax)
    np.testing.assert_allclose(curve(ax, "Kaplan-Meier")[:, -1], [0.3, 0.98])
    assert ax.get_xlim()[1] < 0.4


def test_a_count_of_two_or_more_may_be_two(ax):
    """So it is not at risk at 2, as a lifetime censored there would be."""
    jd.plot.pp(jd.Geometric(probs=0.4), jd.Censored.right([1, 2, 2, 3], [0, 0, 1, 0]), ax=ax)
    np.testing.assert_allclose(ax.lines[0].get_ydata(), [1 / 4, 5 / 8, 1])


def test_turnbull_is_the_maximum(ax):
    low = np.floor(TIMES.clip(0, 12) - 3 * RNG.random(200)).clip(0)
    high = np.where(TIMES > 12, np.inf, np.ceil(TIMES + 3 * RNG.random(200)))
    low, high = np.where(ALIVE & (TIMES < 5), TIMES, (low, high))
    jd.plot.survival(LAW, jd.Censored(low, high), weights=WEIGHTS, ax=ax)
    atoms = np.arange(1, 34) / 2
    holds = (low[:, None] < atoms) & (atoms < high[:, None]) | (low == high)[:, None] & (
        low[:, None] == atoms
    )
    shares = WEIGHTS / WEIGHTS.sum()
    best = optimize.minimize(
        lambda p: p.sum() - shares @ np.log(holds @ p),
        np.full(33, 1 / 33),
        jac=lambda p: 1 - (shares / (holds @ p)) @ holds,
        bounds=[(1e-12, 1)] * 33,
        tol=1e-14,
    )
    ends = np.arange(1, 12)
    want = 1 - np.cumsum(best.x)[2 * ends - 1]
    np.testing.assert_allclose(height(ax, "Turnbull", ends + 1e-9), want, atol=1e-4)


def test_inspections_fix_the_curve_only_at_their_times():
    data = jd.Censored([0, 2, 2, 5], [2, 5, 5, np.inf])
    axes = jd.plot.diagnostics(LAW, data, axes=Figure().subplots(2, 2))
    survival, cdf, qq, pp = axes.flat
    assert survival.get_yscale() == "log"
    boxes = [box.get_bbox().extents for box in cdf.patches]
    np.testing.assert_allclose(boxes, [[0, 0, 2, 0.25], [2, 0.25, 5, 0.75]])
    np.testing.assert_allclose(qq.lines[0].get_data(), [REFERENCE.ppf([0.25, 0.75]), [2, 5]], 1e-5)
    np.testing.assert_allclose(pp.lines[0].get_data(), [REFERENCE.cdf([2, 5]), [0.25, 0.75]], 1e-5)


@pytest.mark.parametrize(
    ("data", "truncation", "message"),
    [
        (jd.Censored([1, 3], [2, 2]), None, "bounds at index 1 hold no value"),
        (jd.Censored([[1]], [[2]]), None, r"must have shape \(n,\)"),
        (jd.Censored([1], [2]), (0, None), "only left truncation"),
        ([1, 2], (None, 5), "only left truncation"),
        ([1, 2], ([0, 3], None), "index 1 is below its truncation"),
        ([1, 2], ([0, 0, 0], None), r"truncation must have shape \(2,\)"),
        ([1, 2], 0, "must be a pair"),
        (None, (0, None), "truncation but no data"),
    ],
)
def test_bad_input(data, truncation, message):
    with pytest.raises(ValueError, match=f"plot.survival.*{message}"):
        jd.plot.survival(LAW, data, truncation=truncation, ax=object())
