import pickle

import chex
import jax
import numpy as np
import pytest
from scipy import stats

import jaxdist as jd


@pytest.fixture(scope="module")
def result():
    with pytest.warns(jd.FitWarning):
        return jd.fit(jd.Normal, [1, 3, 10, 14, 7], groups=["b", "b", "a", "a", "c"])


def test_statuses_keep_their_numbers():
    names = ["CONVERGED", "BOUNDARY", "MAX_STEPS", "DEGENERATE", "INVALID_DATA", "EMPTY"]
    assert [jd.Status(number).name for number in range(6)] == names


def test_a_result_passes_through_jit_and_pickle_with_its_labels(result):
    for copy in (jax.jit(lambda r: r)(result), pickle.loads(pickle.dumps(result))):
        chex.assert_trees_all_equal(copy, result)
        assert copy.groups.tolist() == ["a", "b", "c"]


def test_information_criteria(result):
    total = stats.norm.logpdf([10, 14], 12, 2).sum()
    np.testing.assert_allclose(
        [result.aic[0], result.bic[0]], 2 * (np.array([2, np.log(2)]) - total), 1e-6
    )


def test_frame(result):
    frame = result.to_frame()
    assert frame.index.tolist() == ["a", "b", "c"]
    assert frame["loc"].tolist()[:2] == [12, 2]
    assert frame.status.tolist() == ["CONVERGED", "CONVERGED", "DEGENERATE"]
    assert frame.converged.tolist() == [True, True, False]
    vector = jd.fit(jd.Categorical, [0, 1, 1, 1]).to_frame()
    np.testing.assert_allclose(vector[["probs[0]", "probs[1]"]], [[0.25, 0.75]], rtol=1e-6)


def test_printed_table(result):
    assert str(result).splitlines() == [
        "Normal fits of 3 data sets: 2 CONVERGED, 1 DEGENERATE",
        "group  loc  scale  log_likelihood  num_observations  num_steps      status",
        "a       12      2        -4.22417                 2          0   CONVERGED",
        "b        2      1        -2.83788                 2          0   CONVERGED",
        "c      nan    nan             nan                 1          0  DEGENERATE",
    ]
    long = str(jd.fit(jd.Normal, np.arange(200).reshape(2, 100))).splitlines()
    assert [line.split()[0] for line in long[5:9]] == ["3", "4", "...", "95"]
