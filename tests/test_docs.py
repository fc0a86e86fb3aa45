"""The code in the README and the manual runs, and their links lead somewhere."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
CODE = {page: "".join(re.findall(r"```python\n(.*?)```", page.read_text(), re.S)) for page in PAGES}


@pytest.mark.parametrize("page", [page for page in PAGES if CODE[page]], ids=lambda page: page.stem)
@pytest.mark.slow
def test_code_runs(page, pytestconfig):
    """In a process of its own, since a page may register rules."""
    exceptions = (rule.split(":") for rule in pytestconfig.getini("filterwarnings")[1:])
    filters = "".join(
        f"warnings.filterwarnings({action!r}, {message!r}, {category}, {module!r})\n"
        for action, message, category, module in exceptions
    )
    command = [sys.executable, "-W", "error", "-c", f"import warnings\n{filters}{CODE[page]}"]
    run = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert run.returncode == 0, run.stderr


def test_links_lead_to_pages():
    links = [(p, link) for p in PAGES for link in re.findall(r"\]\(([\w/]+\.md)", p.read_text())]
    assert links
    assert [(page.name, link) for page, link in links if not (page.parent / link).exists()] == []
