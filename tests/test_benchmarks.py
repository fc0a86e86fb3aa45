"""The benchmarks' report. Nothing here depends on how long a call takes."""

import json

import jax
import numpy as np

from benchmarks import report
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
