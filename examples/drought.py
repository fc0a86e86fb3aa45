"""Where was the drought of 2003, and how is the wettest month of a century changing?

The rain is simulated: 60 years of months on a grid, with seasons, a trend that grows to the north,
one dry summer, and a masked sea. Each map comes from one batched fit of all the cells.
Run: python examples/drought.py [plot.png]
"""

import sys
from pathlib import Path

import numpy as np
import xarray as xr
from matplotlib.figure import Figure

import jaxdist as jd
import jaxdist.xarray

YEARS = [1965, 2020]


def simulate():
    lat, lon = np.linspace(36, 60, 40), np.linspace(-10, 30, 60)
    grid = xr.Dataset(
        coords={"time": xr.date_range("1961", periods=720, freq="MS"), "lat": lat, "lon": lon}
    )
    month, year, north = grid["time.month"], grid["time.year"], (grid.lat - 48) / 12

    def bump(lat, lon, width):
        return np.exp(-((grid.lat - lat) ** 2 + (grid.lon - lon) ** 2 / 2) / width**2)

    season = 1 + 0.25 * (1 - north) * np.cos(2 * np.pi * (month - 1) / 12)
    trend = np.exp(0.007 * north * (year - 1990))
    drought = 1 - 0.9 * bump(48, 4, 7) * ((year == 2003) & month.isin([6, 7, 8]))
    mean = (season * trend * drought * (50 + 60 * bump(47, 12, 4))).transpose("time", "lat", "lon")
    rng = np.random.default_rng(0)
    rain = mean * rng.gamma(6, 1 / 6, mean.shape) * (rng.random(mean.shape) > 0.02)
    return rain.where(bump(38, 10, 5) < 0.5).astype(np.float32).rename("rain")


def save_maps(index, levels, z, path):
    figure = Figure(figsize=(11, 7), layout="constrained")
    maps = [
        (index, "Three-month drought index, August 2003", "SPI", "BrBG", 4),
        (levels.sel(year=YEARS[1]), f"100-year wettest month, in {YEARS[1]}", "mm", "Blues", None),
        (levels.diff("year")[0], f"Its change since {YEARS[0]}", "mm", "PuOr", 100),
        (z, "Evidence of a trend", "z score of the slope", "PuOr", 8),
    ]
    for ax, (values, title, unit, colours, limit) in zip(
        figure.subplots(2, 2).flat, maps, strict=True
    ):
        limits = {"vmin": -limit, "vmax": limit} if limit else {"robust": True}
        values.plot(ax=ax, cmap=colours, cbar_kwargs={"label": unit}, **limits)
        ax.set(title=title, facecolor="0.7")
    figure.suptitle("Simulated rain. Grey is the masked sea")
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path, dpi=85)


def main():
    rain = simulate()

    # The standardized precipitation index: each total under its own cell's and month's law.
    totals = rain.rolling(time=3).sum()
    family = jd.ZeroInflated.of(jd.Gamma)
    monthly = totals.jaxdist.fit(family, dim="time", groups="time.month", missing="omit")
    index = monthly.jaxdist.normal_score(totals)
    summer = index.sel(time="2003-08-01")
    print(f"The index has mean {index.mean():.2f} and standard deviation {index.std():.2f}.")
    share = (summer < -2).sum() / summer.count()
    print(f"In August 2003, {share:.0%} of the land was below -2. Chance alone gives 2%.")

    maxima = rain.groupby("time.year").max()
    trend = maxima.jaxdist.fit(
        jd.GeneralizedExtremeValue,
        dim="year",
        predictors={"loc": maxima.year},
        missing="omit",
        stderr=True,
    )
    counts = np.bincount(trend["status"].values.ravel())
    print("Trends:", ", ".join(f"{n:,} {jd.Status(i).name}" for i, n in enumerate(counts) if n))
    levels = trend.jaxdist.isf(0.01, at={"loc": xr.DataArray(YEARS, {"year": YEARS})})
    print("\nThe 100-year wettest month in mm, as the median along each latitude")
    print(levels.median("lon").isel(lat=[5, 20, 35]).to_pandas().rename(columns=round).round())

    path = Path(sys.argv[1] if len(sys.argv) > 1 else "build/drought.png")
    save_maps(summer, levels, (trend["loc"] / trend["loc_stderr"]).sel(loc_term="year"), path)
    print(f"Saved {path}")


if __name__ == "__main__":
    main()
