"""Time jaxdist beside its peers on the default device: python -m benchmarks [fits mixtures ...]"""

import argparse
import importlib
import os
import sys
import warnings
from pathlib import Path

import jax

from benchmarks import report
from benchmarks.harness import measure
from benchmarks.sizes import SIZES

SUITES = ("fits", "families", "mixtures", "samplers", "densities", "updates", "nonparametric")
SUITES += ("regressions", "extremes", "intervals", "scaling", "first_calls")
SUITES += ("labelled", "out_of_core")


def main():
    # JAX would take three quarters of a GPU's memory, and leave PyTorch too little.
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    # A cached program would shorten the first call.
    jax.config.update("jax_enable_compilation_cache", False)
    # Peers warn about their optimizers, and EM is stopped early on purpose.
    warnings.simplefilter("ignore")

    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("suites", nargs="*", help=f"from {', '.join(SUITES)}; by default all")
    default = "cpu" if jax.default_backend() == "cpu" else "accelerator"
    parser.add_argument("--sizes", choices=SIZES, default=default)
    parser.add_argument("--shrink", type=int, default=1, help="divide the sizes, for a quick try")
    parser.add_argument("--output", type=Path, default="build/benchmarks", help="a folder")
    parser.add_argument("--baseline", type=Path, help="another checkout, the peer of first_calls")
    options = parser.parse_args()
    if unknown := [name for name in options.suites if name not in SUITES]:
        parser.error(f"there is no suite {unknown[0]!r}; choose from {', '.join(SUITES)}")
    if options.baseline and not (options.baseline / "jaxdist" / "__init__.py").is_file():
        parser.error(f"--baseline must be a checkout, but {options.baseline} has no jaxdist/")

    sizes = SIZES[options.sizes].shrunk(options.shrink)
    has_targets = default == "cpu" and sizes == SIZES["cpu"]

    def run(name):
        suite = importlib.import_module(f"benchmarks.{name}")
        if name == "first_calls":
            return suite.results(options.baseline, has_targets)
        if name == "out_of_core":
            return suite.results(options.shrink)
        return (measure(work, has_targets) for work in suite.works(sizes))

    results = (result for name in options.suites or SUITES for result in run(name))
    return report.write(results, options.output)


if __name__ == "__main__":
    sys.exit(main())
