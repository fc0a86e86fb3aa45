"""Jobs on sharded arrays, and their answers on one device."""

import functools
import math
import re
from collections.abc import Callable
from typing import NamedTuple

import jax
import numpy as np
from jax.sharding import AxisType, NamedSharding
from jax.sharding import PartitionSpec as P

import jaxdist as jd

ROWS, COLUMNS, WHOLE = P("d"), P(None, "d"), P()
RNG, KEY = np.random.default_rng(0), np.array([0, 1], np.uint32)
# No length is a multiple of a tile's, so each shard is padded.
WIDE = RNG.gamma(3, size=(1000, 1100)).astype(np.float32)
LONG = RNG.gamma(3, size=(100_004, 2)).astype(np.float32)
CODES = RNG.integers(3, size=len(LONG))
BLOBS = (RNG.normal(size=(100_004, 2)) + 6 * CODES[:, None]).astype(np.float32)
STACK = BLOBS[:80_000, 0].reshape(20_000, 4)


class Job(NamedTuple):
    function: Callable
    arguments: dict  # By name, an array and its spec.
    most_values: int  # That one collective may carry, which is far less than a shard.


def fit(family):
    return lambda **arguments: jd.fit(family, **arguments).params


def grouped(data, groups):
    return jd.fit(jd.Gamma, data, groups=groups, num_groups=3).params


def trend(data, years):
    result = jd.fit(jd.Normal, data, predictors={"loc": years}, stderr=True)
    return result.params, result.stderr


def normal_update(data):
    model = jd.conjugate(jd.Normal, jd.NormalGamma(0.0, 1.0, 2.0, 1.0)).update(data)
    return model.posterior, model.log_evidence


def mixture(family):
    return lambda data: jd.fit_mixture(family, data, 3, key=KEY, restarts=2).params


def density(data, x, bandwidth="scott"):
    return jd.KDE(data, bandwidth).log_prob(x)


def clusters(data, seeds=None):
    result = jd.mean_shift(data, 3.0, kernel="epanechnikov", seeds=seeds, max_clusters=3)
    return result.centers, result.labels


JOBS = {
    "fit by data set": Job(fit(jd.StudentT), {"data": (WIDE, COLUMNS)}, 8 * 1100),
    "fit by observation": Job(fit(jd.StudentT), {"data": (WIDE, ROWS)}, 8 * 1100),
    "fit of vectors": Job(fit(jd.MultivariateNormal), {"data": (LONG, ROWS)}, 16),
    "fit of groups": Job(grouped, {"data": (LONG[:, 0], ROWS), "groups": (CODES, ROWS)}, 2000),
    "regression by data set": Job(
        trend, {"data": (WIDE, COLUMNS), "years": (BLOBS[:1000, 0], WHOLE)}, 32 * 1100
    ),
    "regression by observation": Job(
        trend, {"data": (LONG, ROWS), "years": (BLOBS[:, 0], ROWS)}, 64
    ),
    "update by data set": Job(normal_update, {"data": (WIDE, COLUMNS)}, 32 * 1100),
    "update by observation": Job(normal_update, {"data": (LONG, ROWS)}, 16),
    "mixture by data set": Job(mixture(jd.Normal), {"data": (STACK, COLUMNS)}, 64),
    "mixture by observation": Job(mixture(jd.MultivariateNormal), {"data": (BLOBS, ROWS)}, 512),
    "KDE by query": Job(density, {"data": (BLOBS[:500], WHOLE), "x": (BLOBS[-20_004:], ROWS)}, 16),
    "KDE by point": Job(density, {"data": (BLOBS, ROWS), "x": (BLOBS[:100], WHOLE)}, 256),
    "KDE by both": Job(density, {"data": (BLOBS[:4004], ROWS), "x": (BLOBS[-8004:], ROWS)}, 1024),
    "KDE by data set": Job(
        lambda data: jax.vmap(lambda x: density(x, x[:50], 0.5), 1)(data),
        {"data": (STACK, COLUMNS)},
        16,
    ),
    "mean shift by seed": Job(
        clusters, {"data": (BLOBS[:500], WHOLE), "seeds": (BLOBS[:8004], ROWS)}, 16
    ),
    "mean shift by point": Job(clusters, {"data": (BLOBS[:4004], ROWS)}, 1024),
}


def largest_collective(program):
    kinds = "all-gather|all-reduce|all-to-all|collective-[a-z]+|reduce-scatter"
    results = re.findall(rf"= (.*) (?:{kinds})(?:-start)?\(", program.as_text())
    shapes = re.findall(r"\[([\d,]*)\]", " ".join(results))
    return max((math.prod(map(int, filter(None, s.split(",")))) for s in shapes), default=0)


def cpu_mesh(axis_type):
    devices = jax.devices("cpu")
    return jax.make_mesh((len(devices),), ("d",), (AxisType[axis_type],), devices=devices)


def placed(job, axis_type):
    mesh = cpu_mesh(axis_type)
    return {
        name: jax.make_array_from_callback(x.shape, NamedSharding(mesh, spec), x.__getitem__)
        for name, (x, spec) in job.arguments.items()
    }


@functools.cache
def on_one_device(name):
    arguments = {key: x for key, (x, _) in JOBS[name].arguments.items()}
    return jax.tree.leaves(jax.jit(JOBS[name].function)(**arguments))


def assert_same_answer(name, leaves):
    for got, want in zip(leaves, on_one_device(name), strict=True):
        assert np.isfinite(want).all()
        np.testing.assert_allclose(got, want, rtol=2e-5, atol=2e-5)
