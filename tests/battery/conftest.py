import functools

import jax
import pytest

from tests.battery.rows import ROWS

NUM_DRAWS = 4_000


@functools.cache
def _draws(index, dtype):
    return ROWS[index].law(dtype).sample(jax.random.key(index), (NUM_DRAWS,))


@pytest.fixture
def draws(row, dtype):
    """One set of draws per row and precision, so that the sampler compiles once."""
    return _draws(ROWS.index(row), dtype)


def pytest_generate_tests(metafunc):
    """Give a test every row, or those that its `rows` mark picks."""
    if "row" in metafunc.fixturenames:
        mark = metafunc.definition.get_closest_marker("rows")
        rows = [row for row in ROWS if mark is None or mark.kwargs["where"](row)]
        groups = [pytest.param(row, marks=pytest.mark.xdist_group(str(row))) for row in rows]
        metafunc.parametrize("row", groups, ids=str)
