"""What a fit returns."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxdist.core.arrays import is_traced
from jaxdist.core.distribution import Distribution
from jaxdist.core.parameters import canonical
from jaxdist.fitting.labels import Labels
from jaxdist.fitting.status import Status, count_statuses, describe_counts

_ROWS_AT_EACH_END = 5


def _static(default: Any) -> Any:
    return dataclasses.field(default=default, metadata={"static": True})


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class FitResult:
    """The fits of a batch of data sets, as a pytree. Every array leads with the batch shape.

    Attributes:
        distribution: The fitted law. If a fixed value differs by observation there is one law
            per observation, lined up with the data.
        params: The fitted parameters, under their first constructor name.
        log_likelihood: The weighted sum of `log_prob` at those parameters.
        num_observations: The number of values used, or their total weight.
        num_steps: The optimizer's steps, which is zero for a closed form.
        status: The `Status` of each data set, as integers.
    """

    distribution: Distribution
    params: dict[str, Array]
    log_likelihood: Array
    num_observations: Array
    num_steps: Array
    status: Array
    # The law of each data set, with NaN for the fixed values that differ by observation.
    _template: Distribution | None = None
    _varying: tuple[str, ...] = _static(())
    _num_parameters: int = _static(0)
    _batch_rank: int = _static(0)
    _labels: Labels | None = _static(None)

    @property
    def converged(self) -> Array:
        """Whether the status is `CONVERGED` or `BOUNDARY`."""
        return self.status <= Status.BOUNDARY

    @property
    def groups(self) -> np.ndarray | None:
        """The sorted labels along the first batch axis, or None for a fit without groups."""
        return None if self._labels is None else self._labels.values

    @property
    def aic(self) -> Array:
        """Akaike's criterion, `2 k - 2 log_likelihood` for `k` free parameters."""
        return 2 * self._num_parameters - 2 * self.log_likelihood

    @property
    def bic(self) -> Array:
        """Schwarz's criterion, `k log(num_observations) - 2 log_likelihood`."""
        count = self.num_observations.astype(self.log_likelihood.dtype)
        return self._num_parameters * jnp.log(count) - 2 * self.log_likelihood

    def distribution_at(self, **fixed: Any) -> Distribution:
        """The fitted law of each data set, with new values of the fixed parameters."""
        law = self.distribution if self._template is None else self._template
        given = {canonical(law._fields, name) for name in fixed if name in law._fields}
        if needed := [name for name in self._varying if name not in given]:
            raise ValueError(f"Pass {' and '.join(needed)}, which differed by observation.")
        return law.replace(**fixed)

    def _columns(self) -> dict[str, np.ndarray]:
        """One flat column per number, with the parameters in their constructor's order."""
        shape, columns = self.status.shape, {}
        for name in filter(self.params.__contains__, self.distribution._fields):
            values = np.asarray(self.params[name])
            for entry in np.ndindex(values.shape[len(shape) :]):
                label = f"{name}[{', '.join(map(str, entry))}]" if entry else name
                columns[label] = values[(..., *entry)].ravel()
        for name in ("log_likelihood", "num_observations", "num_steps"):
            columns[name] = np.ravel(np.asarray(getattr(self, name)))
        names = np.array([status.name for status in Status])
        return columns | {"status": names[np.ravel(np.asarray(self.status))]}

    def _axes(self) -> list[np.ndarray]:
        axes = [np.arange(size) for size in self.status.shape]
        if self.groups is not None:
            axes[self._group_axis] = self.groups
        return axes

    @property
    def _group_axis(self) -> int:
        """The first axis, unless `vmap` has put others before it."""
        return self.status.ndim - self._batch_rank

    def to_frame(self) -> Any:
        """A pandas data frame with one row per data set, indexed by label or position."""
        try:
            import pandas as pd
        except ImportError as error:
            raise ImportError("to_frame needs pandas. Run: pip install pandas") from error
        axes = [pd.Index(axis, tupleize_cols=False) for axis in self._axes()]
        if self.groups is not None:
            axes[self._group_axis].name = "group"
        index = pd.MultiIndex.from_product(axes) if len(axes) > 1 else next(iter(axes), None)
        return pd.DataFrame(self._columns() | {"converged": np.ravel(self.converged)}, index)

    def __repr__(self) -> str:
        family = type(self.distribution).__name__
        if not isinstance(self.status, jax.Array | np.ndarray) or is_traced(self):
            return f"FitResult({family}, status={self.status!r})"
        columns, size = self._columns(), self.status.size
        if not self.status.shape:
            rows = [[name, _cell(column[0])] for name, column in columns.items()]
            return f"{family} fit\n{_table(rows)}"
        shown = list(range(size))
        if size > 2 * _ROWS_AT_EACH_END + 2:
            shown[_ROWS_AT_EACH_END:-_ROWS_AT_EACH_END] = []
        rows, axes = [["" if self.groups is None else "group", *columns]], self._axes()
        for row in shown:
            place = zip(axes, np.unravel_index(row, self.status.shape), strict=True)
            label = " ".join(str(axis[i]) for axis, i in place)
            rows.append([label, *(_cell(column[row]) for column in columns.values())])
        if len(shown) < size:
            rows.insert(_ROWS_AT_EACH_END + 1, ["..."] + [""] * len(columns))
        counts = describe_counts(count_statuses(self.status))
        return f"{family} fits of {size:,} data sets: {counts}\n{_table(rows)}"


def _cell(value: Any) -> str:
    return f"{value:.6g}" if isinstance(value, np.floating) else str(value)


def _table(rows: list[list[str]]) -> str:
    first, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
    lines = ([label.ljust(first), *map(str.rjust, cells, widths)] for label, *cells in rows)
    return "\n".join("  ".join(line).rstrip() for line in lines)
