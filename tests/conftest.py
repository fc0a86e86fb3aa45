"""Every test runs with strict rank promotion. Those that ask for `dtype` run in both precisions."""

import itertools

import jax
import numpy as np
import pytest

jax.config.update("jax_numpy_rank_promotion", "raise")
jax.config.update("jax_num_cpu_devices", 4)  # For the tests of sharding.
_TESTS_RUN = itertools.count()


@pytest.fixture(params=[np.float32, np.float64], ids=["float32", "float64"])
def dtype(request):
    with jax.enable_x64(request.param is np.float64):
        yield request.param


@pytest.fixture(autouse=True)
def few_compiled_programs():
    """Each maps memory of its own, and Linux allows a process only 65,530 mappings."""
    yield
    if next(_TESTS_RUN) % 40 == 39:
        jax.clear_caches()
