#!/usr/bin/env bash
# Install jaxdist as users do, from a wheel and from a git URL, and run a fit with each.
# The wheel is built from the working tree, and the URL gives the last commit.
# Set PYTHON to choose the interpreter.
set -euo pipefail

root=$(cd "$(dirname "$0")/.." && pwd)
python=$("${PYTHON:-python3}" -c 'import sys; print(sys.executable)')
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
unset PYTHONPATH
export TMPDIR=$work PIP_DISABLE_PIP_VERSION_CHECK=1

# Setuptools leaves build/ beside the source and packs whatever it finds there, so it gets a copy.
mkdir source
git -C "$root" ls-files -z --cached --others --exclude-standard |
    tar -C "$root" --null --files-from - --ignore-failed-read -cf - | tar -C source -xf -

cat > check.py <<'PYTHON'
import importlib.metadata
import importlib.util
import pkgutil
import sys
from pathlib import Path

import numpy as np

import jaxdist as jd

package = Path(jd.__file__).parent
assert package.is_relative_to(sys.prefix), f"imported from {package}"
assert (package / "py.typed").is_file(), "py.typed is missing"
assert importlib.metadata.version("jaxdist") == jd.__version__
tops = {file.parts[0] for file in importlib.metadata.files("jaxdist")}
assert tops == {"jaxdist", f"jaxdist-{jd.__version__}.dist-info"}, f"installed {tops}"
for optional in "matplotlib", "numpyro", "pandas", "xarray":
    assert importlib.util.find_spec(optional) is None, f"{optional} came with it"

# Some modules are imported only on use. Those for NumPyro and xarray need their libraries.
for module in pkgutil.walk_packages(jd.__path__, "jaxdist."):
    if not module.name.startswith(("jaxdist.interop.numpyro_", "jaxdist.xarray")):
        importlib.import_module(module.name)

# At a Gamma's maximum, its mean is that of the data.
x = np.random.default_rng(0).gamma(3.0, 0.5, 10_000)
result = jd.fit(jd.Gamma, x)
assert result.converged
np.testing.assert_allclose(result.distribution.mean(), x.mean(), rtol=1e-5)
np.testing.assert_allclose(result.params["concentration"], 3.0, rtol=0.05)

calls = {"plot": jd.plot.density, "numpyro": jd.interop.to_numpyro}
calls["xarray"] = lambda _: importlib.import_module("jaxdist.xarray")
for extra, call in calls.items():
    try:
        call(result.distribution)
    except ImportError as error:
        assert "pip install" in str(error) and f"[{extra}]" in str(error), error
    else:
        raise AssertionError(f"no error without the {extra} extra")
PYTHON

check() {
    "$1/bin/pip" install --quiet --no-compile "$2"
    "$1/bin/python" -I check.py
    echo "ok: $1"
}

"$python" -m venv from-wheel
from-wheel/bin/pip wheel --quiet --no-deps --wheel-dir wheels ./source
check from-wheel wheels/jaxdist-*.whl

"$python" -m venv from-git
url=$("$python" -c 'import pathlib, sys; print(pathlib.Path(sys.argv[1]).as_uri())' "$root")
check from-git "git+$url"
