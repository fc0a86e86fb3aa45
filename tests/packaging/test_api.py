"""The public names and signatures change only on purpose."""

import difflib
import inspect

import pytest

import jaxdist as jd
from tests.packaging.snapshot import PINNED, describe

MODULES = [jd, *(getattr(jd, n) for n in jd.__all__ if inspect.ismodule(getattr(jd, n)))]


def test_names_and_signatures_are_the_pinned_ones():
    pinned, found = PINNED.read_text().splitlines(), list(describe())
    changes = "\n".join(difflib.unified_diff(pinned, found, "api.txt", "jaxdist", n=0, lineterm=""))
    assert not changes, f"If this is meant, run `python -m tests.packaging.snapshot`.\n{changes}"


@pytest.mark.parametrize("module", MODULES, ids=lambda module: module.__name__)
def test_no_public_name_escapes_the_pin(module):
    names = {name for name, value in vars(module).items() if not inspect.ismodule(value)}
    assert {name for name in names if not name.startswith("_")} <= set(module.__all__)
