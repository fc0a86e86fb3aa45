"""Time a piece of work beside its peers and its floor."""

import importlib.util
import statistics
import time
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax

from benchmarks import with_r

# Each contestant is called until it has had this long, and at least three times unless it is slow.
SECONDS_EACH, SLOW_SECONDS, MOST_CALLS = 1.0, 3.0, 500


class Peer(NamedTuple):
    name: str
    run: Callable[[], Any]
    # A module, imported beforehand, or "R:" and a package. Without it the peer is skipped.
    needs: str = "jax"
    share: float = 1.0  # Of the work that one call does. Its time is scaled up to the whole.
    target: float | None = None  # The least acceptable ratio of its warm time to jaxdist's.
    first_target: float | None = None  # The same for the first call.
    prepare: Callable[[], Any] = lambda: None  # Done before the first call, and not timed.


class Work(NamedTuple):
    name: str
    function: Callable
    arguments: tuple
    peers: Sequence[Peer]
    floor: Peer | None
    check: Callable[[Any], tuple[str, bool]]  # From the answer: a finding, and whether it is right.
    run: Callable[[], Any] | None = None  # What is timed, if not the function itself.


class Times(NamedTuple):
    first: float
    warm: float


class Comparison(NamedTuple):
    peer: str
    times: Times
    ratio: float
    target: float | None
    is_met: bool


class Result(NamedTuple):
    work: str
    times: Times
    peak_bytes: int | None
    floor: str | None
    floor_seconds: float | None
    comparisons: list[Comparison]
    skipped: list[str]
    check: str
    is_right: bool
    why_skipped: str = "not installed"


def is_installed(module):
    if module.startswith("R:"):
        return with_r.has_package(module.removeprefix("R:"))
    return importlib.util.find_spec(module.partition(".")[0]) is not None


def peak_bytes(function, *arguments):
    """What the compiled program holds at once beside its arguments, by XLA's own plan."""
    jitted = function if isinstance(function, jax.stages.Wrapped) else jax.jit(function)
    plan = jitted.lower(*arguments).compile().memory_analysis()
    return plan.temp_size_in_bytes + plan.output_size_in_bytes


def time_in_turns(contestants):
    """They take turns, so that all meet the same noise."""

    def seconds(run):
        start = time.perf_counter()
        jax.block_until_ready(run())
        return time.perf_counter() - start

    def wants_more(calls):
        is_too_few = len(calls) < 3 and sum(calls) < SLOW_SECONDS
        return is_too_few or (sum(calls) < SECONDS_EACH and len(calls) < MOST_CALLS)

    jax.clear_caches()
    firsts, warm = [seconds(peer.run) for peer in contestants], [[] for _ in contestants]
    while any(map(wants_more, warm)):
        for peer, calls in zip(contestants, warm, strict=True):
            if wants_more(calls):
                calls.append(seconds(peer.run))
    return [
        Times(first + median * (1 / peer.share - 1), median / peer.share)
        for peer, first, median in zip(
            contestants, firsts, map(statistics.median, warm), strict=True
        )
    ]


def measure(work, has_targets=True):
    def compare(peer, times):
        ratio, target = times.warm / own.warm, peer.target if has_targets else None
        is_met = ratio >= (target or 0) and times.first >= own.first * (peer.first_target or 0)
        return Comparison(peer.name, times, ratio, target, is_met or not has_targets)

    run = work.run or (lambda: work.function(*work.arguments))
    present = [peer for peer in work.peers if is_installed(peer.needs)]
    for peer in present:
        if not peer.needs.startswith("R:"):
            importlib.import_module(peer.needs)
        peer.prepare()
    floors = [work.floor] if work.floor else []
    own, *others = time_in_turns([Peer("jaxdist", run), *present, *floors])
    check, is_right = work.check(run())
    return Result(
        work.name,
        own,
        peak_bytes(work.function, *work.arguments) if work.arguments else None,
        work.floor and work.floor.name,
        work.floor and others[-1].warm,
        list(map(compare, present, others)),
        [peer.name for peer in work.peers if peer not in present],
        check,
        bool(is_right),
    )
