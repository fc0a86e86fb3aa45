"""Compare the bandwidth rules on the petal lengths of 150 irises, which form two or three humps.

The data is Anderson's, as published by Fisher (1936), and comes with scikit-learn.
Run: python examples/bandwidths.py [plot.png]
"""

import sys
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from sklearn.datasets import load_iris

import jaxdist as jd

RULES = ("scott", "silverman", "nrd0", "sheather_jones", "cv")


def main():
    lengths = load_iris().data[:, 2]
    figure = Figure(figsize=(8, 4.2), layout="constrained")
    axes = figure.subplots()
    print("rule            bandwidth  modes")
    for rule in RULES:
        kde = jd.KDE(lengths, rule, bounds=(0, None))
        data = lengths if rule == RULES[0] else None
        jd.plot.density(kde, data, limits=(0, 8), ax=axes, label=f"{rule}: {kde.bandwidth:.2f} cm")
        modes = np.sort(jd.mean_shift(lengths, kde.bandwidth).centers)
        print(f"{rule:<15} {kde.bandwidth:9.3f}  {', '.join(f'{mode:.2f}' for mode in modes)}")
    axes.set_xlabel("petal length (cm)")

    path = Path(sys.argv[1] if len(sys.argv) > 1 else "build/bandwidths.png")
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path, dpi=110)
    print(f"Saved {path}")


if __name__ == "__main__":
    main()
