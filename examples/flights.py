"""Fit a Student t to the arrival delays of every aircraft that left New York in 2013.

The data is the nycflights13 package (CC0), from the US Bureau of Transportation Statistics.
Run: python examples/flights.py [plot.png]
"""

import sys
import time
import warnings
from importlib.metadata import distribution
from pathlib import Path

import numpy as np
import pandas as pd

import jaxdist as jd

MEANINGS = {
    "CONVERGED": "an interior maximum",
    "BOUNDARY": "tails no heavier than the normal law's, so df has no upper limit",
    "MAX_STEPS": "stopped early",
    "DEGENERATE": "so few or such tied values that the scale collapses",
    "INVALID_DATA": "a value that cannot be fitted",
    "EMPTY": "every delay is missing",
}


def load_flights():
    # Importing the package needs pkg_resources, which setuptools no longer ships.
    path = distribution("nycflights13").locate_file("nycflights13/data/flights.csv.zip")
    return pd.read_csv(path, usecols=["tailnum", "arr_delay"])


def timed_fit(flights):
    start = time.perf_counter()
    # The warning would only repeat the counts by status that are printed below.
    with warnings.catch_warnings(action="ignore", category=jd.FitWarning):
        result = jd.fit(jd.StudentT, flights.arr_delay, groups=flights.tailnum, missing="omit")
    return result, time.perf_counter() - start


def print_fits(table):
    def show(title, rows):
        print(f"\n{title}")
        print(rows.drop(columns="converged").to_string(float_format="{:.4g}".format))

    show("The busiest aircraft (minutes late)", table.nlargest(8, "num_observations"))
    others = table[table.status != "CONVERGED"].sort_values("num_observations", kind="stable")
    show("The largest groups of each other status", others.groupby("status").tail(2).iloc[::-1])
    print("\nCounts by status")
    counts = table.status.value_counts()
    for status, meaning in MEANINGS.items():
        print(f"{counts.get(status, 0):6,}  {status:<12}  {meaning}")


def save_plot(flights, result, table, path):
    from matplotlib.figure import Figure

    figure = Figure(figsize=(14, 4.2), layout="constrained")
    one, everyone, statuses = figure.subplots(1, 3)

    busiest = int(table.num_observations.argmax())
    delays = flights.arr_delay[flights.tailnum == table.index[busiest]].dropna()
    jd.plot.density(result.distribution[busiest], delays, limits=(-60, 150), ax=one)
    jd.plot.density(jd.fit(jd.Normal, delays), limits=(-60, 150), ax=one, linestyle="--")
    one.set_title(f"{table.index[busiest]}: {len(delays)} flights")
    one.set_xlabel("arrival delay (minutes)")

    large = table[(table.status == "CONVERGED") & (table.num_observations >= 30)]
    everyone.scatter(large["df"], large["scale"], s=6, alpha=0.4, linewidths=0)
    everyone.set(title=f"{len(large):,} interior fits of 30 or more flights", xscale="log")
    everyone.set(xlabel="degrees of freedom", ylabel="scale (minutes)")

    sizes = ["0", "1", "2-4", "5-9", "10-29", "30-99", "100+"]
    bands = pd.cut(table.num_observations, [-1, 0, 1, 4, 9, 29, 99, np.inf], labels=sizes)
    pd.crosstab(bands, table.status).plot.bar(stacked=True, rot=0, ax=statuses)
    statuses.set(title="How the fits ended", xlabel="flights with a known delay", ylabel="aircraft")
    statuses.set_ylim(top=1.05 * bands.value_counts().max())

    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path, dpi=110)


def main():
    flights = load_flights()
    print(
        f"{len(flights):,} flights, of which {flights.arr_delay.isna().sum():,} have no delay "
        f"and {flights.tailnum.isna().sum():,} no aircraft"
    )
    _, first_seconds = timed_fit(flights)
    result, seconds = timed_fit(flights)
    table = result.to_frame()
    print_fits(table)
    print(
        f"\nFitted {len(table):,} aircraft in {seconds * 1e3:.0f} ms "
        f"({first_seconds:.1f} s the first time, which compiles)"
    )
    path = Path(sys.argv[1] if len(sys.argv) > 1 else "build/flights.png")
    save_plot(flights, result, table, path)
    print(f"Saved {path}")


if __name__ == "__main__":
    main()
