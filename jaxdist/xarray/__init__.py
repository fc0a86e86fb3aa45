"""Importing this module gives xarray's DataArrays and Datasets the accessor `jaxdist`."""

from jaxdist.core.extras import require

_xr = require("xarray", "xarray")

from jaxdist.xarray.accessors import DataArrayAccessor, DatasetAccessor  # noqa: E402

_xr.register_dataarray_accessor("jaxdist")(DataArrayAccessor)
_xr.register_dataset_accessor("jaxdist")(DatasetAccessor)

__all__ = ["DataArrayAccessor", "DatasetAccessor"]
