"""A Dataset of fits works the same from a file. Every later release must open those in `files/`."""

from pathlib import Path

import numpy as np
import pytest
import xarray as xr
from scipy import stats

import jaxdist as jd
from jaxdist.xarray.storage import _built_in
from tests.labelled.cubes import HEAT, RAIN, Rain, at_later, curved, later_means, monthly

pytestmark = pytest.mark.xdist_group("labelled")
KEPT = Path(__file__).parent / "files" / "version_1.nc"


def through_netcdf(fits, path):
    fits.to_netcdf(path)
    return xr.load_dataset(path)


def through_zarr(fits, path):
    fits.to_zarr(path, consolidated=False)
    return xr.open_zarr(path, consolidated=False)


@pytest.mark.parametrize("through", [through_netcdf, through_zarr])
def test_a_round_trip(through, tmp_path):
    fits, trend = through(monthly(), tmp_path / "a"), through(curved(), tmp_path / "b")
    xr.testing.assert_identical(fits, monthly())
    xr.testing.assert_identical(trend, curved())
    xr.testing.assert_equal(fits.jaxdist.normal_score(RAIN), monthly().jaxdist.normal_score(RAIN))
    np.testing.assert_allclose(trend.jaxdist.mean(at=at_later()), later_means(), rtol=2e-6)


def test_the_kept_file():
    """It has groups, a composed family by its mean, an offset, and a fixed value."""
    fits = xr.load_dataset(KEPT)
    time = np.array(["2031-01-15", "2032-07-15"], "M8[ns]")
    rain = xr.DataArray([[2.0, 9.0], [0.0, 4.0]], {"site": ["a", "b"], "time": time})
    at = {"mean": jd.Predictor(rain["time.year"], offset=np.log(2))}
    own = fits.sel(season=rain["time.season"]).transpose("site", "time", ...)
    mean = 2 * np.exp(own["mean"][..., 0] + own["mean"][..., 1] * rain["time.year"])
    want = own["gate"] + (1 - own["gate"]) * stats.gamma.cdf(rain, 3, scale=mean / 3)
    assert 0.05 < want.min() < want.max() < 0.95
    np.testing.assert_allclose(fits.jaxdist.cdf(rain, at=at), want, rtol=1e-5)


def test_every_family_that_can_be_fitted_is_found_by_its_name():
    for family in (jd.Normal, jd.Chi2, Rain, jd.Hurdle.of(jd.Poisson), jd.Shifted.of(jd.Weibull)):
        assert _built_in(family.__name__) is family


def test_a_users_family_is_passed_in_even_if_jaxdist_has_its_name(tmp_path):
    class Exponential(jd.Exponential):
        def _mean(self):
            return -1 / self.rate

    fits = through_netcdf(HEAT.jaxdist.fit(Exponential, "time"), tmp_path / "own.nc")
    np.testing.assert_allclose(fits.jaxdist.mean(family=Exponential), -HEAT.mean("time"), rtol=1e-5)
    with pytest.raises(ValueError, match="pass the class as family="):
        fits.jaxdist.mean()
    with pytest.raises(ValueError, match="fits of Exponential, but family is Normal"):
        fits.jaxdist.mean(family=jd.Normal)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda x: x.drop_vars("gate"), "lacks the variable 'gate'"),
        (lambda x: x.drop_attrs(), "lacks the attribute 'jaxdist_format_version'"),
        (lambda x: x.assign_attrs(jaxdist_format_version=2), "version 2.*Upgrade"),
        (lambda x: x.assign_attrs(jaxdist_format_version="1"), "not of this format"),
        (lambda x: x.assign_attrs(jaxdist_parameters="mean gate"), "lacks 'concentration'"),
        (lambda x: x.isel(mean_term=1), "lacks its coordinate 'mean_term'"),
        (lambda x: x.isel(mean_term=[1, 0]), "must begin with its term 'Intercept'"),
        (lambda x: x.assign(mean=x["mean"].drop_attrs()), "lacks the attribute 'link'"),
        (lambda x: x.assign(mean=x["mean"].assign_attrs(link="eval")), "link.*'eval'"),
        *(
            (lambda x, name=name: x.assign_attrs(jaxdist_family=name), "not one of jaxdist's")
            for name in ("Zipf", "fit", "os.system", "Normal.of(Gamma)", "Hurdle.of(print(1))")
        ),
    ],
)
def test_a_dataset_that_is_not_of_the_format(change, message):
    with pytest.raises(ValueError, match=message):
        change(xr.load_dataset(KEPT)).jaxdist.mean()
