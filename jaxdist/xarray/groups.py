"""Groups as dimensions: from labels to codes for a fit, and back for a Dataset of fits."""

from collections.abc import Hashable, Mapping
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from jaxdist.data import frames, labels
from jaxdist.data.dimensions import check_aligned, check_within
from jaxdist.data.reading import read_count
from jaxdist.data.sources import are_several, find_coordinate, read_coordinate

SOURCE = "jaxdist_groups"


class Grouping(NamedTuple):
    """Each way to group is a dimension of the result, whose coordinate says where labels are."""

    codes: np.ndarray | None
    coords: dict[Hashable, xr.Variable]

    @property
    def sizes(self) -> dict[Hashable, int]:
        return {dim: len(x) for dim, x in self.coords.items()}


def _source(data: xr.DataArray, dim: Hashable, given: xr.DataArray) -> str:
    """`data.time.dt.month` is named "month", and new data will have it as "time.month"."""
    of_dates = find_coordinate(data, f"{dim}.{given.name}")
    is_of_dates = of_dates is not None and of_dates.variable.equals(given.variable)
    return f"{dim}.{given.name}" if is_of_dates else str(given.name)


def _columns(data: xr.DataArray, dim: Hashable, groups: Any) -> list[tuple[Any, str, Any]]:
    """The name, source and labels of each way to group."""
    if frames.is_frame(groups):
        return [(str(name), str(name), groups[name]) for name in frames.column_names(groups)]
    columns = []
    for given in groups if are_several(data, groups) else [groups]:
        source = given if isinstance(given, str) else None
        given = given if source is None else read_coordinate(data, source)
        name = getattr(given, "name", None)
        name = name if isinstance(name, str) and name and name not in data.dims else "group"
        if isinstance(given, xr.DataArray):
            check_within("groups", given, [dim])
            check_aligned({"the data": data, "groups": given})
            source, given = source or _source(data, dim, given.rename(name)), given.values
        columns.append((name, source or name, given))
    return columns


def _joint(codes: list[Any], sizes: list[int]) -> Any:
    """The place in a table of all combinations, or -1 if any part is missing."""
    joint, is_missing = 0, False
    for own, size in zip(codes, sizes, strict=True):
        joint, is_missing = joint * size + own, is_missing | (own < 0)
    return xr.where(is_missing, -1, joint)


def read_grouping(data: xr.DataArray, dim: Hashable, groups: Any, num_groups: Any) -> Grouping:
    if groups is None:
        return Grouping(labels.read_groups(None, num_groups)[0], {})
    codes, coords = [], {}
    for name, source, given in _columns(data, dim, groups):
        own, found = labels.read_groups(given, read_count("num_groups", num_groups))
        assert found is not None
        if found.names is not None or name in coords:
            raise ValueError("Several groups must be coordinates or DataArrays of distinct names.")
        if np.shape(own) != (data.sizes[dim],):
            raise ValueError(
                f"groups must have one label for each of the {data.sizes[dim]} observations along "
                f"{dim!r}, but has shape {np.shape(own)}."
            )
        codes.append(np.asarray(own, np.int64))
        coords[name] = xr.Variable(name, found.values.copy(), {SOURCE: source})
    return Grouping(_joint(codes, [len(x) for x in coords.values()]), coords)


def _codes_among(known: xr.DataArray, found: xr.DataArray) -> xr.DataArray:
    values = np.ravel(found.values)
    codes = known.to_index().get_indexer(values)
    if (is_unknown := (codes < 0) & np.ravel(found.notnull().values)).any():
        raise ValueError(
            f"There is no fit for the {known.name} {values[is_unknown].tolist()[0]!r}. Leave those "
            "values out."
        )
    return found.copy(data=codes.reshape(found.shape))


def own_groups(
    fits: xr.Dataset, dim: Hashable, arrays: list[xr.DataArray], given: Any, x: Any
) -> tuple[tuple[Hashable, ...], xr.DataArray | None]:
    """The dimensions of groups for which `arrays` have labels, and each of their values' code."""
    sources = {
        name: fits[name].attrs[SOURCE]
        for name in fits.dims
        if SOURCE in fits[name].attrs and not any(name in array.dims for array in arrays)
    }
    if given is not None and not isinstance(given, Mapping):
        given = dict.fromkeys(sources, given) if len(sources) == 1 else {None: given}
    if not (given or {}).keys() <= sources.keys():
        raise ValueError(
            f"groups must be a dict of labels by dimension, for some of {list(sources)}. With "
            "one such dimension, the labels alone do."
        )
    codes = {}
    for name, source in sources.items():
        found = [find_coordinate(array, source) for array in arrays]
        own = (given or {}).get(name, next((each for each in found if each is not None), None))
        if own is not None:
            if not isinstance(own, xr.DataArray):
                own = xr.DataArray(np.asarray(own), dims=[dim] * np.ndim(own))
            codes[name] = _codes_among(fits[name], own)
        elif dim in getattr(x, "dims", ()):
            raise ValueError(
                f"The fits are by {name}, and the values along {dim!r} have no {source!r}. Give "
                f"them that coordinate, pass groups=, or select one {name} of the fits."
            )
    check_aligned({f"the labels of {name}": own for name, own in codes.items()})
    sizes = [fits.sizes[name] for name in codes]
    return tuple(codes), _joint(list(codes.values()), sizes) if codes else None
