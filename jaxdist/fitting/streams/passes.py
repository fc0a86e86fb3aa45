"""The ways in which a fit goes through a stream."""

import functools
from collections.abc import Callable, Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxdist.core.arrays import cast_on_host
from jaxdist.core.fittable import Leaves
from jaxdist.core.observations import Observations
from jaxdist.core.statistics import Statistics
from jaxdist.fitting import diagnosis, validity
from jaxdist.fitting.arguments import read_arguments
from jaxdist.fitting.arrangement import arrange
from jaxdist.fitting.blocks import map_blocks
from jaxdist.fitting.layout import Arrays, Layout
from jaxdist.fitting.likelihood import log_likelihoods
from jaxdist.fitting.problem import Problem
from jaxdist.fitting.streams.source import Block, Source

_SAMPLE_ROWS = 2048


@functools.partial(jax.jit, static_argnums=(0, 1))
def _on_block(function: Callable[..., Any], layout: Layout, arrays: Arrays, *rest: Any) -> Any:
    return function(arrange(layout, arrays)[0], *rest)


def _itself(problem: Problem) -> Problem:
    return problem


def _examine(problem: Problem) -> tuple[Array, Array, Statistics | None]:
    def examine(part: Problem) -> tuple[Array, Array, Statistics | None]:
        statistics = part.summary() if part.has_statistics else None
        return part.data.count(), validity.is_invalid(part, statistics), statistics

    return map_blocks(examine, problem)


@jax.jit
def _merge(earlier: Statistics, later: Statistics) -> Statistics:
    return earlier.merge(later)


class Stream:
    """A source, with what its first pass found out.

    Attributes:
        problem: The problem of the first block.
        statistics: Those of all the data, if the family has any.
        sample: Otherwise, rows drawn at random from each data set.
    """

    def __init__(self, family: Any, source: Source, axis: int, options: dict[str, Any]) -> None:
        self._source, self._axis = source, axis
        self.count: Any = 0.0
        self.is_invalid: Any = False
        self._is_coarse, self._fault = True, None
        # Merged in pairs, like a binary counter, so that rounding does not build up.
        levels: list[tuple[int, Statistics]] = []
        drawn = None
        for number, block in enumerate(source):
            if not number:
                self._begin(family, block, options)
            arrays = self._arrays(block)
            count, is_invalid, statistics = _on_block(_examine, self.layout, arrays)
            if self._fault is None and is_invalid.any():
                self._fault = arrays, number * self.layout.num_rows
            self.count, self.is_invalid = (
                self.count + np.asarray(count, float),
                self.is_invalid | is_invalid,
            )
            self._is_coarse &= diagnosis.loses_spread(self._in_layout(block), self.layout, arrays)
            if statistics is None:
                drawn = _on_block(_draw, self.layout, arrays, number, drawn, None)
                continue
            level = 0
            while levels and levels[-1][0] == level:
                statistics, level = _merge(levels.pop()[1], statistics), level + 1
            levels.append((level, statistics))
        if not levels and drawn is None:
            raise ValueError(f"Cannot fit {family.__name__} (EMPTY): the chunks hold no data.")
        self.statistics = functools.reduce(_merge, (s for _, s in levels[::-1])) if levels else None
        self.sample = None if drawn is None else drawn[0]

    def _in_layout(self, block: Block) -> Any:
        return jax.tree.map(lambda x: np.moveaxis(x, 0, self._axis), block.values)

    def _begin(self, family: Any, block: Block, options: dict[str, Any]) -> None:
        values = self._in_layout(block)
        self.layout, self._first = read_arguments(
            family, values, weights=block.weights, axis=self._axis, **options
        )
        self.problem = _on_block(_itself, self.layout, self._first)

    def _arrays(self, block: Block) -> Arrays:
        weights = block.weights.reshape(self._first.weights.shape)
        values, weights = jax.tree.map(
            lambda x: cast_on_host(x, self.layout.dtype), (self._in_layout(block), weights)
        )
        return self._first._replace(values=values, weights=weights)

    def _each(self) -> Iterator[Arrays]:
        return map(self._arrays, self._source)

    def total(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """Add up `function(problem, *arguments)` over one pass, in float64 on the host."""
        parts = (_on_block(function, self.layout, arrays, *arguments) for arrays in self._each())
        on_host = (jax.tree.map(lambda x: np.asarray(x, float), part) for part in parts)
        with np.errstate(invalid="ignore"):
            return functools.reduce(functools.partial(jax.tree.map, np.add), on_host)

    def misfits(self, leaves: Leaves) -> Observations:
        """Rows drawn from those that these parameters rule out, or all but."""
        drawn = None
        for number, arrays in enumerate(self._each()):
            drawn = _on_block(_draw, self.layout, arrays, number, drawn, leaves)
        assert drawn is not None
        return drawn[0]

    def report(self, status: Array) -> None:
        arrays, first_row = self._fault or (self._first, 0)
        diagnosis.report(status, self.layout, arrays, self._is_coarse, first_row)


def _draw(
    problem: Problem, number: int, earlier: Any, leaves: Leaves | None
) -> tuple[Observations, Array]:
    """Keep the rows with the highest random priorities, which is a uniform sample of all so far."""
    data, shape = problem.data, problem.data.values.shape[:2]
    is_wanted: Any = data.present
    if leaves is not None:
        is_wanted &= ~(log_likelihoods(problem.law(data, leaves), data) > -1e4)
    priorities = jax.random.uniform(jax.random.key(number), shape[:1])[:, None]
    rows = data.replace(window=None, present=is_wanted), jnp.where(is_wanted, priorities, -1)
    rows = jax.tree.map(lambda x: jnp.broadcast_to(x, shape + x.shape[2:]), rows)
    if earlier is not None:
        rows = jax.tree.map(lambda *x: jnp.concatenate(x), earlier, rows)
    kept = jax.lax.top_k(rows[1].T, min(_SAMPLE_ROWS, shape[0]))[1].T
    return jax.tree.map(lambda x: x[kept, jnp.arange(shape[1])[None]], rows)
