"""Values and derivatives from JAX and from mpmath, in one form.

Derivatives are multiplied by their arguments, so that they read as the effect of a rounding.
"""

import functools
import itertools

import jax
import jax.numpy as jnp
import mpmath as mp
import numpy as np

from tests.special.tail_oracles import DIGITS

BATCH = 256
CONCENTRATIONS = np.array([1e-30, 1e-15, 1e-4, 0.5, 1, 7, 1e4, 1e15, 1e30])


def log_uniform(rng, low, high, size):
    return np.exp(rng.uniform(np.log(low), np.log(high), size))


def concentrations(rng, size):
    """A third spread widely, a third where the methods meet, and a third whole numbers."""
    kinds = log_uniform(rng, 1e-4, 1e6, size), log_uniform(rng, 0.1, 30, size)
    return np.choose(np.arange(size) % 3, [*kinds, rng.integers(1, 6, size)])[rng.permutation(size)]


def probabilities(rng, size):
    central = rng.random(size) < 0.6
    return np.where(central, rng.uniform(0.01, 0.5, size), log_uniform(rng, 1e-15, 0.1, size))


def grid(*axes):
    return np.array(list(itertools.product(*axes))).T


@functools.cache
def _program(function, order):
    """One program gives every order: the first in reverse mode, the second forward over that."""

    def value(point):
        return (jnp.stack(jax.tree.leaves(function(*point))),) * 2

    def first(point):
        slopes, values = jax.jacrev(value, has_aux=True)(point)
        return slopes, (values, slopes)

    def second(point):
        curvatures, lower = jax.jacfwd(first, has_aux=True)(point)
        return (*lower, curvatures)

    return jax.jit(jax.vmap([lambda p: value(p)[:1], lambda p: first(p)[1], second][order]))


def evaluate(function, order, dtype, *columns):
    """Return the outputs and their plain derivatives, padded so that one shape is compiled."""
    points = np.stack(np.broadcast_arrays(*columns), axis=1).astype(dtype)
    padded = np.resize(points, (-(-len(points) // BATCH), BATCH, len(columns)))
    parts = zip(*(_program(function, order)(batch) for batch in padded), strict=True)
    results = [np.concatenate(part)[: len(points)] for part in parts]
    assert all(result.dtype == dtype for result in results)
    return [result.astype(float) for result in results]


def reference(oracle, order, *columns):
    """Return the oracle's outputs and its scaled derivatives, by differences."""
    count = len(columns)
    with mp.workdps(DIGITS):
        h = mp.mpf(10) ** -19

        def differences(point):
            @functools.cache
            def at(*moved):
                return np.array(oracle(*(mp.mpf(v) * (1 + h * moved.count(i)) for i, v in point)))

            def second(i, j):
                return (at(min(i, j), max(i, j)) - at(i) - at(j) + at()) / h**2

            yield at()
            yield np.transpose([(at(i) - at()) / h for i in range(count)])
            yield np.transpose([[second(i, j) for i in range(count)] for j in range(count)])

        points = [list(enumerate(map(float, row))) for row in zip(*columns, strict=True)]
        rows = [list(itertools.islice(differences(point), order + 1)) for point in points]
        return [np.array(part).astype(float) for part in zip(*rows, strict=True)]


def assert_close(got, want, columns, dtype, through_log=False):
    """Allow 8 times what rounding the inputs and the result causes, and 64 for a derivative.

    `through_log` also counts one rounding of the value's logarithm. A log tail near zero is made
    from the other one, and with a tiny concentration no input's rounding is as large as that.
    """
    info, point = np.finfo(dtype), np.stack(columns, axis=1).astype(float)[:, None]
    size, slopes = np.abs(want[0]), np.abs(want[1])
    rounding = size + slopes.sum(-1)
    of_log = through_log * size * -np.log(np.clip(size, 1e-300, 1))
    _assert_within(got[0], want[0], info.eps * (8 * rounding + of_log) + 1e3 * info.tiny, point)
    if len(got) == 1:
        return
    # A derivative is about as sensitive to rounding as the value is. Subnormals are flushed.
    unit, flushed = 64 * info.eps * rounding / (size + 1e-300), 1e12 * info.tiny
    allowed = unit[..., None] * (slopes + size[..., None]) + flushed
    _assert_within(got[1] * point, want[1], allowed, point)
    if len(got) == 3:
        scale = np.abs(want[2]) + slopes[..., None] + slopes[..., None, :] + size[..., None, None]
        scaled = got[2] * point[..., None] * point[..., None, :]
        _assert_within(scaled, want[2], unit[..., None, None] * scale + flushed, point)


def _assert_within(got, want, allowed, point):
    excess = np.nan_to_num(np.abs(got - want) / allowed, nan=np.inf)
    worst = np.unravel_index(excess.argmax(), excess.shape)
    assert excess[worst] <= 1, f"at {point[worst[0], 0]}: got {got[worst]}, want {want[worst]}"
