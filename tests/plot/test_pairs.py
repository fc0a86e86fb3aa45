"""`density` of two variables, `simplex` and `clusters`."""

import dataclasses

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import jaxdist as jd
from tests.plot.drawn import contours, dots, labels

MASSES = [0.95, 0.8, 0.5]
# Four standard errors of a share of the 25,600 draws that set the levels.
SAMPLING_ERROR = 4 * 0.5 / 160


def test_gaussian_contours_hold_their_mass(ax, rng):
    loc, covariance = np.array([0.0, 10.0]), np.array([[1.0, 1.4], [1.4, 4.0]])
    x = rng.multivariate_normal(loc, covariance, 50)
    frame = pd.DataFrame([*x, [np.nan, 0]], columns=["u", "v"])
    jd.plot.density(jd.MultivariateNormal(loc, covariance_matrix=covariance), frame, ax=ax)
    for vertices, mass in zip(contours(ax), MASSES, strict=True):
        squares = ((vertices - loc) @ np.linalg.inv(covariance) * (vertices - loc)).sum(1)
        np.testing.assert_allclose(stats.chi2.cdf(squares, 2), mass, atol=SAMPLING_ERROR)
    assert [text.get_text() for text in ax.texts] == ["50%, 80% and\n95% regions"]
    np.testing.assert_array_equal(dots(ax, "data"), x)
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("u", "v")


def test_rings_and_discs_have_areas_on_one_scale(ax):
    probs = np.array([[0.1, 0.2], [0.3, 0.4]])
    law = jd.JointTable(probs, values=[[0.0, 2.5], [1.0, 4.0]])
    jd.plot.density(law, [[0, 4], [2.5, 1], [2.5, 1], [2.5, 1]], ax=ax)
    discs, rings = ax.collections
    unit = rings.get_sizes().sum()
    masses = dict(zip(map(tuple, rings.get_offsets()), rings.get_sizes() / unit, strict=True))
    assert masses == pytest.approx({(0, 1): 0.1, (0, 4): 0.2, (2.5, 1): 0.3, (2.5, 4): 0.4})
    np.testing.assert_array_equal(discs.get_offsets(), [[0, 4], [2.5, 1]])
    np.testing.assert_allclose(discs.get_sizes() / unit, [0.25, 0.75], rtol=1e-6)


def test_dirichlet_contours_hold_their_mass(ax, rng):
    reference = stats.dirichlet([9, 6, 4])
    jd.plot.simplex(jd.Dirichlet([9.0, 6.0, 4.0]), np.eye(3), names="abc", ax=ax)
    at_draws = np.sort(reference.pdf(reference.rvs(200_000, rng).T))
    for vertices, mass in zip(contours(ax), MASSES, strict=True):
        top = vertices[:, 1] / 0.75**0.5
        right = vertices[:, 0] - top / 2
        below = np.searchsorted(at_draws, reference.pdf([1 - right - top, right, top]))
        np.testing.assert_allclose(1 - below / len(at_draws), mass, atol=SAMPLING_ERROR)
    corners = {text.get_text(): text.xy for text in ax.texts[:3]}
    np.testing.assert_allclose(dots(ax, "data"), [corners[name] for name in "abc"])


def test_a_second_law_shares_the_triangle_and_the_note(ax):
    for count in (9.0, 900.0):
        jd.plot.simplex(jd.Dirichlet([count] * 3), ax=ax, label=f"{count:.0f}")
    assert (len(ax.patches), len(ax.texts), labels(ax)) == (1, 4, ["9", "900"])


@pytest.fixture(scope="module")
def blobs():
    rng = np.random.default_rng(0)
    large, small = rng.normal(0, 0.1, (30, 3)), rng.normal([5, 6, 7], 0.1, (10, 3))
    return large, small, jd.mean_shift(np.r_[large, small], 1.0, kernel="epanechnikov")


def test_clusters_in_two_of_three_columns(ax, blobs):
    large, small, result = blobs
    frame = pd.DataFrame([*large, [np.nan] * 3, *small], columns=["a", "b", "c"])
    jd.plot.clusters(result, frame, columns=(2, 0), ax=ax)
    large, small = large[:, [2, 0]], small[:, [2, 0]]
    np.testing.assert_array_equal(dots(ax, "cluster 0"), large)
    np.testing.assert_array_equal(dots(ax, "cluster 1"), small)
    np.testing.assert_allclose(dots(ax, "centres"), [large.mean(0), small.mean(0)], atol=1e-5)
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("c", "a")
    with pytest.raises(ValueError, match="has 3 columns"):
        jd.plot.clusters(result, frame, ax=ax)
    with pytest.raises(ValueError, match="must be the points that were clustered"):
        jd.plot.clusters(result, frame[:5], ax=ax)


def test_scalar_clusters_are_a_histogram(ax, blobs):
    large, small, result = blobs
    result = dataclasses.replace(result, centers=np.asarray(result.centers)[:, 0])
    jd.plot.clusters(result, np.r_[large, small][:, 0], ax=ax)
    assert [sum(bar.get_height() for bar in bars) for bars in ax.containers] == [30, 10]
    centres = [segment[0, 0] for segment in ax.collections[0].get_segments()]
    np.testing.assert_allclose(centres, [large[:, 0].mean(), small[:, 0].mean()], atol=1e-5)
    assert labels(ax) == ["cluster 0", "cluster 1", "centres"]
