"""Optional libraries are imported only when used, and a missing one says how to install it."""

import importlib
import re
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

import jaxdist as jd

ROOT = Path(__file__).parents[2]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
EXTRAS = PROJECT["optional-dependencies"]
NEWLY_IMPORTED = """
import sys
import jax.scipy.special, narwhals.stable.v2, numpy, optax, tqdm.auto
packages = lambda: {name.partition(".")[0] for name in sys.modules}
before = packages()
import jaxdist
print(*packages() - before - sys.stdlib_module_names)
print(*packages())
"""
VALUES = [0.5, 1.0, 2.5]


def hide(monkeypatch, package):
    for name in {package, *(name for name in sys.modules if name.startswith(f"{package}."))}:
        monkeypatch.setitem(sys.modules, name, None)


def assert_names_an_extra_that_installs(package, call):
    with pytest.raises(ImportError, match=package) as error:
        call()
    (extra,) = re.findall(r'pip install "\.\[(\w+)\]"', str(error.value))
    assert any(requirement.startswith(package) for requirement in EXTRAS[extra])


def test_importing_jaxdist_imports_only_its_runtime_dependencies():
    output = subprocess.check_output([sys.executable, "-c", NEWLY_IMPORTED], cwd=ROOT, text=True)
    added, loaded = (set(line.split()) for line in output.splitlines())
    assert added == {"jaxdist"}
    assert not loaded & {"equinox", "flax", "matplotlib", "numpyro", "orbax", "pandas", "polars"}
    assert not loaded & {"dask", "xarray"}


@pytest.mark.parametrize("plot", [jd.plot.density, jd.plot.diagnostics], ids=["axis", "figure"])
def test_a_plot_without_matplotlib(plot, monkeypatch):
    hide(monkeypatch, "matplotlib")
    assert_names_an_extra_that_installs("matplotlib", lambda: plot(jd.Normal(), VALUES))


def test_to_numpyro_without_numpyro(monkeypatch):
    hide(monkeypatch, "numpyro")
    assert_names_an_extra_that_installs("numpyro", lambda: jd.interop.to_numpyro(jd.Normal()))


def test_the_accessor_without_xarray(monkeypatch):
    hide(monkeypatch, "xarray")
    monkeypatch.delitem(sys.modules, "jaxdist.xarray", raising=False)
    assert_names_an_extra_that_installs("xarray", lambda: importlib.import_module("jaxdist.xarray"))


def test_to_frame_without_pandas(monkeypatch):
    hide(monkeypatch, "pandas")
    with pytest.raises(ImportError, match=r"pip install .*\[pandas\]"):
        jd.fit(jd.Exponential, VALUES).to_frame()


def test_ci_holds_what_users_install_to_its_lowest_version():
    printed = subprocess.check_output(
        [sys.executable, ROOT / "tools/lowest_versions.py"], text=True
    )
    for_users = [EXTRAS[name] for name in EXTRAS.keys() - {"bench", "demo", "dev", "docs"}]
    declared = {
        re.sub(r"\[.*\]", "", r) for rs in (PROJECT["dependencies"], *for_users) for r in rs
    }
    assert {pin.replace("==", ">=") for pin in printed.split()} == declared
