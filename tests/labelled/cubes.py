"""Small grids that the tests share, so that each program compiles once."""

import numpy as np
import xarray as xr

import jaxdist as jd
import jaxdist.xarray

Rain = jd.ZeroInflated.of(jd.Gamma)
GRID = {"lat": [10.0, 20.0, 30.0], "lon": [0, 5, 10, 15]}


def cube(values, time):
    coords = {"time": time, **GRID, "area": (("lat", "lon"), np.arange(12.0).reshape(3, 4))}
    return xr.DataArray(values, coords, ["time", "lat", "lon"]).transpose("lat", "lon", "time")


_rng = np.random.default_rng(0)
RAIN = cube(
    _rng.gamma(2, 3, (240, 3, 4)) * (_rng.random((240, 3, 4)) > 0.1),
    xr.date_range("2000", periods=240, freq="MS"),
)
HEAT = cube(
    0.05 * np.arange(40)[:, None, None] + _rng.normal(20, 1, (40, 3, 4)), np.arange(1981, 2021)
)
# Neither is any use in float32 until it is centred.
CURVE = xr.Dataset({"year": HEAT.time * 1.0, "square": HEAT.time**2.0})
LATER = xr.DataArray([2021, 2030], {"time": [2021, 2030]})


def monthly(rain=RAIN):
    return rain.jaxdist.fit(Rain, dim="time", groups="time.month")


def curved(heat=HEAT):
    return heat.jaxdist.fit(jd.Normal, dim="time", predictors={"loc": CURVE}, stderr=True)


def later_means():
    """By least squares in float64, with the dimensions of `LATER` and then the grid's."""
    columns = np.polyfit(HEAT.time.values - 2000, HEAT.values.reshape(12, 40).T, 2)
    return (np.vander(LATER.values - 2000, 3) @ columns).reshape(2, 3, 4)


def at_later():
    return {"loc": xr.Dataset({"square": LATER**2, "unused": LATER, "year": LATER})}
