"""Time work beside a peer's, and print the comparison."""

import platform
import statistics
import time
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import jax


class Comparison(NamedTuple):
    work: str
    seconds: float
    peer: str
    peer_seconds: float
    target: float | None  # The least acceptable ratio, or None for a peer that is only shown.
    check: str = ""
    is_right: bool = True

    @property
    def ratio(self) -> float:
        return self.peer_seconds / self.seconds

    @property
    def passes(self) -> bool:
        return self.is_right and self.ratio >= (self.target or 0)


def median_seconds(*runs: Callable[[], Any], repeats: int = 7) -> list[float]:
    """The median warm time of each run. They take turns, so that all meet the same noise."""
    times: list[list[float]] = [[] for _ in runs]
    for _ in range(repeats + 1):
        for run, record in zip(runs, times, strict=True):
            start = time.perf_counter()
            jax.block_until_ready(run())
            record.append(time.perf_counter() - start)
    return [statistics.median(record[1:]) for record in times]


def report(comparisons: Iterable[Comparison]) -> int:
    """Print each comparison as it arrives, and return an exit status."""
    device = jax.devices()[0].device_kind
    print(f"{device} on {platform.machine()}, JAX {jax.__version__}, float32\n")
    failures = 0
    for row in comparisons:
        target = "" if row.target is None else f" (target {row.target:,g})"
        print(f"{row.work}: {row.seconds * 1e3:,.2f} ms")
        ratio = f"{row.ratio:,.2f} times as long{target}"
        print(f"  {row.peer}: {row.peer_seconds * 1e3:,.2f} ms, {ratio}")
        print(f"  {row.check}{'' if row.passes else '  MISSED'}", flush=True)
        failures += not row.passes
    return int(failures > 0)
