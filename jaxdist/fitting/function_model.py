"""A model that is given as a function from any pytree of parameters to a distribution."""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.flatten_util import ravel_pytree

from jaxdist.core import constraints
from jaxdist.core.arrays import Shape, as_numbers, cast_on_host
from jaxdist.core.coordinates import Coordinate, Shift
from jaxdist.core.distribution import Distribution
from jaxdist.core.fittable import Leaves
from jaxdist.core.observations import GroupedObservations, Observations
from jaxdist.core.parameters import check_value, parameter
from jaxdist.fitting.closure import Closure
from jaxdist.fitting.newton import newton_step
from jaxdist.fitting.objective import objective_for
from jaxdist.fitting.prior import Prior, scalar_density
from jaxdist.fitting.problem import Problem
from jaxdist.special.linalg import matvec


class _UsersOwn(Shift):
    def runs_off(self, theta: Array, step: Array) -> Array:
        # A step's length says nothing in unknown units. See `flattens_out`.
        return jnp.zeros(theta.shape, bool)


class Point(Distribution):
    """Stands in for a family: all of the model's parameters, as one vector."""

    point: Array = parameter(constraints.real_vector)

    @classmethod
    def _coordinate(cls, name: str, start: Leaves) -> Coordinate:
        return _UsersOwn(start[name])


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True, kw_only=True)
class FunctionProblem(Problem):
    """A problem whose law comes from the user's function.

    Attributes:
        model: From a point to the parameters as the user holds them, and the law.
        joint_shape: The observations' shape, if they are all one data set.
    """

    has_movable_rows = False

    model: Closure
    axis: int = dataclasses.field(metadata={"static": True})
    joint_shape: Shape | None = dataclasses.field(metadata={"static": True})

    def neutral(self) -> Leaves:
        return jax.lax.stop_gradient(self.init)

    def support(self) -> constraints.Constraint:
        law = jax.eval_shape(self.model, self.init["point"][0])[1]
        own, ndims = type(law)._data_support({}), len(law.event_shape)
        return own if own.event_ndims == ndims else constraints.Each(constraints.real, ndims)

    def _along_rows(self, point: Array) -> Distribution:
        law = self.model(point)[1]
        rank = len(law.batch_shape)

        def flatten(leaf: Array) -> Array:
            event = leaf.shape[rank:]
            if self.joint_shape is not None:
                leaf = jnp.moveaxis(jnp.broadcast_to(leaf, self.joint_shape + event), self.axis, 0)
            return leaf.reshape(-1, *event)

        return jax.tree.map(flatten, law)

    def law(self, data: Observations, leaves: Leaves) -> Distribution:
        law = jax.vmap(self._along_rows, out_axes=1)(leaves["point"])
        if not isinstance(data, GroupedObservations):
            return law
        if law.batch_shape[0] == 1:
            return data.spread(law[0])
        return law[jnp.arange(len(data.values))[:, None], data.spread(jnp.arange(data.num_sets))]


def flattens_out(problem: FunctionProblem, fitted: Leaves) -> Array:
    """Whether the maximum lies at infinity, as when classes are separable.

    At an interior maximum the Newton step that is left changes nothing. On the way to a limit it
    takes away most of the curvature, whatever the parameters' units.
    """
    chart = problem.chart(fitted)
    objective = objective_for(chart, fitted, problem, problem.data)

    def advance(theta: Array, unused: None) -> tuple[Array, tuple[Array, Array]]:
        _, gradient, hessian = objective(theta)
        step = jax.vmap(newton_step)(gradient, hessian)[0]
        return theta + step, (step, hessian)

    steps, hessians = jax.lax.scan(advance, chart.locate({}), length=2)[1]
    before, after = ((steps[0] * matvec(hessian, steps[0])).sum(-1) for hessian in hessians)
    return after < 0.6 * before


def read_init(init: Any) -> Any:
    if init is None:
        raise ValueError("A model that is a function needs init, the pytree of starting values.")

    def is_array(node: Any) -> bool:
        items = jax.tree.leaves(node)
        return isinstance(node, list) and all(type(item) in (int, float) for item in items)

    return jax.tree.map(lambda leaf: as_numbers(leaf, "init"), init, is_leaf=is_array)


def trace_model(
    function: Callable[[Any], Distribution], init: Any, prior: Any, dtype: np.dtype
) -> tuple[Closure, Array, Prior]:
    """Return the model, its starting point and its prior."""
    init = jax.tree.map(lambda leaf: cast_on_host(leaf, dtype).astype(dtype), init)
    for leaf in jax.tree.leaves(init):
        check_value("init", constraints.real, leaf)
    point, unravel = ravel_pytree(init)
    if not point.size:
        raise ValueError("init holds no numbers, so there is nothing to fit.")

    def model(point: Array) -> tuple[Any, Distribution]:
        law = function(params := unravel(point))
        if not isinstance(law, Distribution):
            raise TypeError(f"The model must return a distribution, but returned {law!r}.")
        return params, jax.tree.map(lambda leaf: jnp.asarray(leaf, dtype), law)

    def log_prior(leaves: Leaves, *laws: Any) -> Array:
        params = unravel(leaves["point"])
        return scalar_density(_log_density(laws[0], params) if laws else prior(params), dtype)

    traced = None
    if callable(prior):
        traced = Closure.of(log_prior, prior, {"point": point})
    elif prior is not None:
        traced = Closure.of(log_prior, function, {"point": point}, prior)
    return Closure.of(model, function, point), point, Prior(function=traced)


def _log_density(prior: Any, params: Any) -> Any:
    """A law covers every array below its place in the pytree, and a dict may leave names out."""
    if isinstance(prior, Distribution):
        return sum(prior.log_prob(leaf).sum() for leaf in jax.tree.leaves(params))
    if isinstance(prior, Mapping) and isinstance(params, Mapping) and prior.keys() <= params.keys():
        return sum(_log_density(law, params[name]) for name, law in prior.items())
    if isinstance(prior, tuple | list) and isinstance(params, tuple | list):
        return sum(_log_density(*pair) for pair in zip(prior, params, strict=True))
    raise ValueError("prior must be a function, a distribution, or distributions laid out as init.")
