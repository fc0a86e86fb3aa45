"""`fit_mixture`, the entry point."""

import math
import warnings
from collections.abc import Mapping
from typing import Any, Literal

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxdist.core import limits
from jaxdist.core.arrays import is_traced
from jaxdist.core.distribution import Distribution
from jaxdist.core.verbs import compiled_verb
from jaxdist.data.censored import Censored
from jaxdist.data.layout import Layout
from jaxdist.data.reading import whole_number
from jaxdist.distributions.composed.independent import Independent
from jaxdist.distributions.composed.mixture import MixtureSameFamily
from jaxdist.fitting import diagnosis
from jaxdist.fitting.assembly import assemble
from jaxdist.fitting.call import Call, read_call, read_settings
from jaxdist.fitting.result import FitResult
from jaxdist.models.family_arguments import check_family
from jaxdist.models.mixture import MixtureModel
from jaxdist.models.problem import Problem
from jaxdist.models.statement import Statement, arrange
from jaxdist.solvers.em import driver
from jaxdist.solvers.em.driver import Attempt, Sizes
from jaxdist.solvers.em.steps import Mixture
from jaxdist.solvers.loop import Settings
from jaxdist.solvers.status import FitWarning

# Components may outnumber the observations only up to here.
_MAX_SPARE_COMPONENTS = 2**16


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
        restarts: How many starts to run, in one batch. The best result is kept.
        init: A mixture to start from, in place of those.
        max_steps: EM's. By default 300 if Newton's method can finish, and else 5,000.

    Returns:
        A result whose `distribution` is a `MixtureSameFamily`. Its `params` are the components'
        and their `weights`. If every start ends with a collapsed component the status is
        `DEGENERATE`, the parameters are kept, and `collapsed` marks the component.

    >>> import jax, jaxdist as jd
    >>> result = fit_mixture(jd.Normal, [-1, 1, 99, 101], 2, key=jax.random.key(0))
    >>> result.params["loc"].tolist()
    [0.0, 100.0]
    """
    check_family(family)
    settings = read_settings(None, max_steps, tol)
    if isinstance(data, Censored):
        raise TypeError(
            "fit_mixture takes no censored data. Give fit a function that builds the mixture."
        )
    if key is None and init is None:
        raise ValueError("fit_mixture needs key=jax.random.key(0) to draw its starts, or an init.")
    components = whole_number("num_components", num_components, 1) or 1
    starts = (whole_number("restarts", restarts, 1) or 1) if init is None else 1
    options: Any = {"num_categories": num_categories, "event_ndims": event_ndims}
    call = read_call(
        family, data, axis=axis, weights=weights, missing=missing, fixed=fixed, **options
    )
    layout = call.layout
    if not layout.num_rows:
        raise ValueError(f"Cannot fit {layout.name} (EMPTY): the data is empty.")
    limits.check_size("num_components", components, max(layout.num_rows, _MAX_SPARE_COMPONENTS))
    count = components * starts * math.prod(layout.result_shape)
    limits.check_size("num_components times restarts times data sets", count, limits.max_count())
    if init is not None:
        _check_init(init, family, layout, components)
    sizes = Sizes(math.prod(layout.entry_shape), components, starts)
    statement = call.statement._replace(model=MixtureModel(family, components))
    shared = layout, settings, sizes, init is None, statement
    result, attempt, is_slow = _approach(*shared, key if init is None else init)
    # Where the answer is at hand, Newton's method is compiled only if some data set needs it.
    if is_traced(is_slow) or not is_slow.is_fully_addressable or np.any(np.asarray(is_slow)):
        result = _finish(*shared, attempt, is_slow)
    _report(result, call)
    return result


def _unwrapped(law: Distribution) -> Distribution:
    return law.base if isinstance(law, Independent) else law


def _check_init(init: Any, family: Any, layout: Layout, count: int) -> None:
    if not isinstance(init, MixtureSameFamily) or type(_unwrapped(init.components)) is not family:
        raise TypeError(
            f"init must be a MixtureSameFamily of {layout.name} laws, but got {init!r}."
        )
    event = layout.entry_shape + layout.event_shape
    found = init.mixing.num_categories, init.event_shape
    if found != (count, event) or init.batch_shape not in ((), layout.result_shape):
        raise ValueError(
            f"init must have {count} components, event shape {event} and batch shape () or "
            f"{layout.result_shape}, but has {found[0]}, {found[1]} and {init.batch_shape}."
        )


def _given_start(init: MixtureSameFamily, layout: Layout, free: tuple[str, ...]) -> Mixture:
    shape, rank = layout.result_shape, len(init.batch_shape)

    def one_start(x: Array, inner_rank: int) -> Array:
        x = jnp.broadcast_to(x.astype(layout.dtype), shape + x.shape[rank:])
        return x.reshape(math.prod(shape), 1, -1, *x.shape[len(shape) + inner_rank :])

    law = _unwrapped(init.components)
    leaves = {name: one_start(getattr(law, name), 1 + layout.entry_ndims) for name in free}
    return Mixture(one_start(jnp.log(init.mixing.probs), 1), leaves)


def _assembled(
    layout: Layout, sizes: Sizes, problem: Problem, attempt: Attempt, is_ordered: bool
) -> FitResult:
    solution, size, collapsed = driver.conclude(sizes, problem, attempt, is_ordered)
    return assemble(layout, problem, solution, size, collapsed=collapsed)


@compiled_verb(num_static=4)
def _approach(
    layout: Layout,
    settings: Settings,
    sizes: Sizes,
    is_ordered: bool,
    statement: Statement,
    origin: Any,
) -> tuple[FitResult, Attempt, Array]:
    problem = arrange(layout, statement)
    if isinstance(origin, MixtureSameFamily):
        origin = _given_start(origin, layout, problem.free)
    attempt, is_slow = driver.approach(settings, sizes, problem, origin)
    return _assembled(layout, sizes, problem, attempt, is_ordered), attempt, is_slow


@compiled_verb(num_static=4)
def _finish(
    layout: Layout,
    settings: Settings,
    sizes: Sizes,
    is_ordered: bool,
    statement: Statement,
    *unfinished: Any,
) -> FitResult:
    problem = arrange(layout, statement)
    attempt = driver.finish(settings, sizes, problem, *unfinished)
    return _assembled(layout, sizes, problem, attempt, is_ordered)


def _report(result: FitResult, call: Call) -> None:
    if is_traced(result) or result.status.ndim or not np.any(np.asarray(result.collapsed)):
        diagnosis.report(result, call, call.is_too_coarse())
        return
    which = ", ".join(map(str, np.flatnonzero(np.asarray(result.collapsed))))
    warnings.warn(
        f"The {call.layout.name} mixture is DEGENERATE: component {which} collapsed onto tied "
        "values or lost all its weight, so the likelihood means little. See result.collapsed, and "
        "try fewer components or more restarts.",
        FitWarning,
        stacklevel=3,
    )
