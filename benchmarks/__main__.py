"""Run every benchmark, or those that are named: python -m benchmarks [fits mixtures ...]"""

import importlib
import sys

from benchmarks.harness import report

SUITES = ("fits", "mixtures", "samplers", "densities", "updates", "nonparametric")

names = sys.argv[1:] or SUITES
if unknown := [name for name in names if name not in SUITES]:
    sys.exit(f"There is no benchmark {unknown[0]!r}. Choose from: {', '.join(SUITES)}.")
modules = (importlib.import_module(f"benchmarks.{name}") for name in names)
sys.exit(report(row for module in modules for row in module.comparisons()))
