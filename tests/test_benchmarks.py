"""The benchmarks' report and checks. Nothing here depends on how long a call takes."""

import json
from types import SimpleNamespace

import jax
import numpy as np
import pytest

from benchmarks import families, first_calls, report
from benchmarks.harness import Peer, Work, measure


def doubling(peers, is_right=True):
    x = np.ones(1000, np.float32)
    return Work("Doubling", lambda x: 2 * x, (x,), peers, None, lambda y: (f"{y[0]}", is_right))


def test_an_absent_peer_is_skipped_by_name(tmp_path):
    peers = [Peer("Present", list, "numpy"), Peer("Absent", list, "no_such_package.module")]
    assert report.write([measure(doubling(peers))], tmp_path) == 0
    assert "| Absent |  |  | skipped: not installed |" in (tmp_path / "results.md").read_text()
    record = json.loads((tmp_path / "results.json").read_text())
    (result,) = record["results"]
    assert record["versions"]["jax"] == jax.__version__
    assert (result["skipped"], result["check"], result["peak_bytes"]) == (["Absent"], "2.0", 4000)
    assert [row["peer"] for row in result["comparisons"]] == ["Present"]


def test_a_wrong_answer_or_a_missed_target_fails(tmp_path):
    beyond_reach = doubling([Peer("Peer", list, target=np.inf)])
    assert report.write([measure(doubling([], is_right=False))], tmp_path) == 1
    assert report.write([measure(beyond_reach)], tmp_path) == 1
    assert report.write([measure(beyond_reach, has_targets=False)], tmp_path) == 0


# The other cases take too long to compile. The suite checks every peer whenever it runs.
@pytest.mark.parametrize(
    "case",
    [case for case in families.CASES if case is families.EXTREME_VALUE or case.is_censored],
    ids=lambda case: case.name,
)
def test_plain_newton_reaches_scipys_maximum(case):
    work = families.beside_newton(case, 2)
    params = dict(zip(case.spans, work.peers[0].run().T, strict=True))
    finding, is_right = work.check(SimpleNamespace(params=params, converged=np.ones(2, bool)))
    assert is_right, finding


def test_a_fit_is_wrong_if_either_side_misses_the_maximum_or_one_did_not_converge():
    work = families.along_rows(families.GAMMA, 2)
    result = work.function(*work.arguments)
    assert work.check(result)[1]

    truth, columns = families.simulate(families.GAMMA, 2)
    best = families.stacked(families.GAMMA, result.params)

    def is_right(ours=best, theirs=best, converged=(True, True)):
        params = dict(zip(families.GAMMA.spans, ours.T, strict=True))
        check = families.checker(families.GAMMA, truth, columns, np.arange(2), lambda: theirs)
        return check(SimpleNamespace(params=params, converged=converged))[1]

    assert is_right()
    assert not is_right(converged=(True, False))
    for wrong in (1.1 * best, np.nan * best):
        assert not is_right(ours=wrong)
        assert not is_right(theirs=wrong)


def test_a_first_call_compiles_and_without_a_baseline_the_peer_is_skipped(tmp_path):
    one, total = first_calls.results(cases=["gamma"], num_turns=1)
    assert one.check == total.check
    assert one.check.startswith("converged, ")
    assert not one.check.startswith("converged, 0 ")
    assert report.write([one, total], tmp_path) == 0
    skipped = f"| {first_calls.PEER} |  |  | skipped: no --baseline |"
    assert skipped in (tmp_path / "results.md").read_text()


def test_a_baseline_without_jaxdist_is_refused(tmp_path):
    with pytest.raises(RuntimeError, match=r"not from|No module named 'jaxdist'"):
        first_calls.in_new_process(tmp_path, "gamma")


@pytest.mark.parametrize(
    ("seconds", "converged", "has_targets", "status"),
    [(3.9, True, True, 0), (4.1, True, True, 1), (4.1, True, False, 0), (3.9, False, True, 1)],
)
def test_the_total_of_first_calls_is_held_to_a_share_of_the_baselines(
    seconds, converged, has_targets, status, monkeypatch, tmp_path
):
    def made_up(checkout, case):
        if checkout == tmp_path:
            return first_calls.Call(5.0, 0.1, 3, True)
        return first_calls.Call(3.0 if case == "gamma" else seconds - 3.0, 0.1, 1, converged)

    monkeypatch.setattr(first_calls, "in_new_process", made_up)
    results = first_calls.results(tmp_path, has_targets, ["gamma", "student"])
    assert report.write(results, tmp_path) == status
