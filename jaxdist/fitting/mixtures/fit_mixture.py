"""`fit_mixture`, the entry point."""

import functools
import math
import warnings
from collections.abc import Mapping
from typing import Any, Literal, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxdist.core.arrays import first_that_holds, is_traced, nan_unless
from jaxdist.core.distribution import Distribution
from jaxdist.core.fittable import Leaves
from jaxdist.core.sharding import jit_on_any_mesh
from jaxdist.distributions.composed.independent import Independent
from jaxdist.distributions.composed.mixture import MixtureSameFamily
from jaxdist.fitting import diagnosis, validity
from jaxdist.fitting.arguments import check_family, read_arguments, read_data, whole_number
from jaxdist.fitting.arrangement import arrange, to_observations
from jaxdist.fitting.assembly import first_names, with_entries
from jaxdist.fitting.censored import Censored
from jaxdist.fitting.fit import read_settings
from jaxdist.fitting.layout import Arrays, Layout
from jaxdist.fitting.loop import Settings
from jaxdist.fitting.mixtures import em
from jaxdist.fitting.mixtures.seeding import seed_centres
from jaxdist.fitting.mixtures.steps import DataSet, Mixture, Rows
from jaxdist.fitting.mixtures.tiling import tiled
from jaxdist.fitting.problem import Problem
from jaxdist.fitting.result import FitResult
from jaxdist.fitting.status import FitWarning, Status


def fit_mixture(
    family: type[Distribution],
    data: Any,
    num_components: int,
    *,
    key: Array | None = None,
    restarts: int = 8,
    init: MixtureSameFamily | None = None,
    axis: int = 0,
    weights: Any = None,
    missing: Literal["invalid", "omit"] = "invalid",
    fixed: Mapping[str, Any] | None = None,
    num_categories: int | None = None,
    event_ndims: int | None = None,
    max_steps: int | None = None,
    tol: float | None = None,
) -> FitResult:
    """Fit a mixture of one family by expectation-maximisation. Other arguments are `fit`'s.

    Args:
        num_components: How many components to fit.
        key: Seeds the starts. It is needed unless there is an `init`.
        restarts: How many k-means++ starts to run, in one batch. The best result is kept.
        init: A mixture to start from, in place of those.
        max_steps: By default 5,000.

    Returns:
        A result whose `distribution` is a `MixtureSameFamily`. Its `params` are the components'
        and their `weights`. If every start ends with a collapsed component the status is
        `DEGENERATE`, the parameters are kept, and `collapsed` marks the component.

    >>> import jaxdist as jd
    >>> result = fit_mixture(jd.Normal, [-1, 1, 99, 101], 2, key=jax.random.key(0))
    >>> result.params["loc"].tolist()
    [0.0, 100.0]
    """
    check_family(family)
    settings, values = read_settings(None, max_steps, tol), read_data(data)
    if isinstance(values, Censored):
        raise TypeError(
            "fit_mixture takes no censored data. Give fit a function that builds the mixture."
        )
    if key is None and init is None:
        raise ValueError("fit_mixture needs key=jax.random.key(0) to draw its starts, or an init.")
    sizes = _Sizes(
        whole_number("num_components", num_components, 1) or 1,
        (whole_number("restarts", restarts, 1) or 1) if init is None else 1,
    )
    layout, arrays = read_arguments(
        family,
        values,
        weights=weights,
        fixed=fixed,
        axis=axis,
        missing=missing,
        num_categories=num_categories,
        event_ndims=event_ndims,
    )
    if not layout.num_rows:
        raise ValueError(f"Cannot fit {layout.name} (EMPTY): the data is empty.")
    if init is not None:
        _check_init(init, layout, sizes.components)
    result = _fit(layout, settings, sizes, arrays, key if init is None else init)
    _report(result, layout, arrays, diagnosis.loses_spread(values, layout, arrays))
    return result


class _Sizes(NamedTuple):
    components: int
    starts: int


def _set_shape(layout: Layout) -> tuple[int, ...]:
    return layout.batch_shape[: len(layout.batch_shape) - layout.entry_ndims]


def _unwrapped(law: Distribution) -> Distribution:
    return law.base if isinstance(law, Independent) else law


def _check_init(init: Any, layout: Layout, count: int) -> None:
    if (
        not isinstance(init, MixtureSameFamily)
        or type(_unwrapped(init.components)) is not layout.family
    ):
        raise TypeError(
            f"init must be a MixtureSameFamily of {layout.name} laws, but got {init!r}."
        )
    event = layout.entry_shape + layout.event_shape
    found = init.mixing.num_categories, init.event_shape
    if found != (count, event) or init.batch_shape not in ((), _set_shape(layout)):
        raise ValueError(
            f"init must have {count} components, event shape {event} and batch shape () or "
            f"{_set_shape(layout)}, but has {found[0]}, {found[1]} and {init.batch_shape}."
        )


def _given_start(init: MixtureSameFamily, layout: Layout, free: tuple[str, ...]) -> Mixture:
    shape, rank = _set_shape(layout), len(init.batch_shape)

    def one_start(x: Array, inner_rank: int) -> Array:
        x = jnp.broadcast_to(x.astype(layout.dtype), shape + x.shape[rank:])
        return x.reshape(math.prod(shape), 1, -1, *x.shape[len(shape) + inner_rank :])

    law = _unwrapped(init.components)
    leaves = {name: one_start(getattr(law, name), 1 + layout.entry_ndims) for name in free}
    return Mixture(one_start(jnp.log(init.mixing.probs), 1), leaves)


def _seeds(key: Array, data: DataSet, rows: Rows, sizes: _Sizes) -> tuple[Mixture, Array]:
    """Placeholders for the mixtures, and the centres from which the first step makes them."""

    def one(data: DataSet, rows: Rows, key: Array) -> tuple[Mixture, Array]:
        outline = data.outline
        leaves = {name: outline.neutral()[name] for name in outline.free}
        blank = Mixture(jnp.zeros(sizes.components, rows.weights.dtype), leaves)
        return blank, seed_centres(key, rows.points, rows.weights, sizes.components)

    # Every data set gets the same keys, so its result does not depend on its place in a batch.
    keys = jax.random.split(key, sizes.starts)
    return jax.vmap(lambda *own: jax.lax.map(functools.partial(one, *own), keys))(data, rows)


@jit_on_any_mesh(num_static=3)
def _fit(
    layout: Layout, settings: Settings, sizes: _Sizes, arrays: Arrays, origin: Any
) -> FitResult:
    given, entries = arrange(layout, arrays)[0], math.prod(layout.entry_shape)
    is_invalid = validity.is_invalid(given).reshape(-1, entries).any(1)
    problem = given.harmless(jnp.repeat(~is_invalid, entries))
    data, rows, features = tiled(problem, entries, *sizes)
    count = data.tiles.weights.sum((1, 2))
    if isinstance(origin, MixtureSameFamily):
        start, centres = _given_start(origin, layout, problem.free), None
    else:
        start, centres = _seeds(origin, data, rows, sizes)
    best = em.run(data, features, start, centres, count > 0, settings)

    status = first_that_holds(
        (is_invalid, Status.INVALID_DATA),
        (count == 0, Status.EMPTY),
        (best.collapsed.any(-1) | jnp.isnan(best.score), Status.DEGENERATE),
        (best.has_converged, Status.CONVERGED),
        otherwise=Status.MAX_STEPS,
    ).astype(jnp.int32)
    components = jax.tree.map(
        lambda x: x.reshape(len(x), sizes.components, entries, *x.shape[2:]), best.mixture.leaves
    )
    parts = components, jnp.exp(best.mixture.log_weights), best.collapsed
    if centres is not None and components:
        parts = _in_order(parts, components.get("loc", next(iter(components.values()))))
    components, shares, total = nan_unless(count > 0, (*parts[:2], count * best.score))
    size = given.data.size().reshape(-1, entries).min(1)
    size = jnp.where(is_invalid, size, count.astype(size.dtype))
    figures = total, size, jnp.maximum(best.num_steps, 0), status, parts[2]
    return _result(layout, given, components, shares, figures)


def _in_order(parts: Any, leaf: Array) -> Any:
    """Sort the components by a leaf's first entry, so that the order does not depend on chance."""
    order = leaf.reshape(*leaf.shape[:2], -1)[..., 0].argsort(1)
    return jax.vmap(lambda parts, order: jax.tree.map(lambda x: x[order], parts))(parts, order)


def _result(
    layout: Layout, problem: Problem, fitted: Leaves, shares: Array, figures: Any
) -> FitResult:
    shape, count = _set_shape(layout), shares.shape[1]
    total, size, num_steps, status, collapsed, shares = (
        x.reshape(shape + x.shape[1:]) for x in (*figures, shares)
    )

    def build(leaves: Leaves, batch: tuple[int, ...]) -> tuple[Distribution, Distribution]:
        """Each leaf has shape `(*batch, components or 1, *entries, ...)`."""
        full = (*batch, count, *layout.entry_shape)
        leaves = {n: jnp.broadcast_to(x, full + x.shape[len(full) :]) for n, x in leaves.items()}
        law = layout.family._from_leaves(**leaves)
        probs = shares if batch == shape else jnp.expand_dims(shares, layout.axis)
        probs = jnp.broadcast_to(probs, (*batch, count))
        return law, MixtureSameFamily._from_weights(probs, with_entries(law, layout))

    unknown = {name: problem.neutral()[name] * jnp.nan for name in problem.data.covariates}
    leaves = {
        n: x.reshape(*shape, count, *layout.entry_shape, *x.shape[3:]) for n, x in fitted.items()
    }
    for name, x in (problem.fixed | unknown).items():
        leaves[name] = x.reshape(*shape, 1, *layout.entry_shape, *x.shape[1:])
    law, mixture = build(leaves, shape)
    distribution, template = mixture, None
    if unknown:
        batch = layout.observation_shape[: len(shape) + 1]
        per_row = to_observations(problem.data.covariates, layout)
        leaves = {name: jnp.expand_dims(x, layout.axis) for name, x in leaves.items()}
        leaves |= {name: jnp.expand_dims(x, len(batch)) for name, x in per_row.items()}
        distribution, template = build(leaves, batch)[1], mixture
    params = {name: getattr(law, name) for name in first_names(layout.family, fitted)}
    each = problem.chart(problem.neutral()).size * math.prod(layout.entry_shape) if fitted else 0
    return FitResult(
        distribution,
        params | {"weights": shares},
        total,
        size,
        num_steps,
        status,
        collapsed=collapsed,
        _template=template,
        _varying=tuple(unknown),
        _num_parameters=count * (each + 1) - 1,
        _batch_rank=len(shape),
    )


def _report(result: FitResult, layout: Layout, arrays: Arrays, is_coarse: bool) -> None:
    if is_traced(result) or result.status.ndim or not result.collapsed.any():  # type: ignore[union-attr]
        diagnosis.report(result.status, layout, arrays, is_coarse)
        return
    which = ", ".join(map(str, np.flatnonzero(np.asarray(result.collapsed))))
    warnings.warn(
        f"The {layout.name} mixture is DEGENERATE: component {which} collapsed onto tied values or "
        "lost all its weight, so the likelihood means little. See result.collapsed, and try fewer "
        "components or more restarts.",
        FitWarning,
        stacklevel=3,
    )
