"""`prior_posterior`."""

import numpy as np
import pytest
from scipy import stats

import jaxdist as jd
from jaxdist.bayes.numerical.result import Posterior
from jaxdist.plot.marginals import exact_marginal, sampled_marginal
from tests.plot.drawn import assert_is_density, curve, labels

MATRIX = np.array([[2.0, 0.6], [0.6, 0.5]])


def test_a_conjugate_model(ax):
    model = jd.conjugate(jd.Bernoulli, jd.Beta(2.0, 3.0)).update([1, 1, 0, 1])
    jd.plot.prior_posterior(model, ax=ax)
    assert_is_density(curve(ax, "prior"), stats.beta(2, 3))
    assert_is_density(curve(ax, "posterior"), stats.beta(5, 4))
    assert (labels(ax), ax.get_xlabel()) == (["prior", "posterior"], "probs")
    with pytest.raises(ValueError, match="parameter is probs, but got 'rate'"):
        jd.plot.prior_posterior(model, parameter="rate", ax=ax)


def test_a_vague_prior_is_cut(ax):
    jd.plot.prior_posterior(jd.Normal(5.0, 0.1), prior=jd.Normal(0.0, 100.0), ax=ax)
    assert_is_density(curve(ax, "posterior"), stats.norm(5, 0.1))
    assert np.ptp(ax.get_xlim()) < 6


def test_an_entry_of_a_dirichlet(ax):
    jd.plot.prior_posterior(jd.Dirichlet([9.0, 6.0, 4.0]), entry=1, ax=ax)
    assert_is_density(curve(ax, "posterior"), stats.beta(6, 13))
    assert labels(ax) == ["posterior"]


def test_the_mean_under_a_normal_gamma():
    law = exact_marginal(jd.NormalGamma(1.0, 4.0, 3.0, 2.0), "loc", None)
    # A normal law of variance 1 / (4 t), mixed over the gamma law of the precision t.
    expected = stats.gamma(3, scale=1 / 2).expect(lambda t: stats.norm.pdf(2, 1, (4 * t) ** -0.5))
    assert stats.t.pdf(2, law.df, law.loc, law.scale) == pytest.approx(expected, rel=1e-5)


def test_entries_under_a_normal_wishart(rng):
    joint = jd.NormalWishart([1.0, -2.0], 3.0, 5.0, scale_matrix=MATRIX)
    precisions = stats.wishart(5, MATRIX).rvs(20_000, rng)
    means = rng.normal(-2, np.linalg.inv(3 * precisions)[:, 1, 1] ** 0.5)
    mean, precision = (exact_marginal(joint, name, 1) for name in ("loc", "precision"))
    assert stats.kstest(means, stats.t(mean.df, mean.loc, mean.scale).cdf).pvalue > 0.01
    reference = stats.gamma(precision.concentration, scale=1 / precision.rate)
    assert stats.kstest(precisions[:, 1, 1], reference.cdf).pvalue > 0.01


class KnownDraws(Posterior):
    """It stands in for a quadrature, which takes longer to compile than all these tests."""

    def __init__(self, status):
        vars(self).update(mean={"rate": np.ones(()), "w": np.ones(2)}, status=np.array(status))

    def sample(self, key, shape):
        draws = np.random.default_rng(0).normal([0, 7], [1, 2], (shape, 2)).astype(np.float32)
        return {"rate": draws[:, 0], "w": draws}


def test_a_numerical_posterior_is_drawn_from_its_draws(ax, monkeypatch):
    def smooth(draws, rule, bounds):
        """The kernel estimate has its own tests, and is slow to compile."""
        assert bounds == (draws.min(), draws.max())
        return jd.Normal(float(draws.mean()), float(draws.std()))

    monkeypatch.setattr("jaxdist.plot.marginals.KDE", smooth)
    posterior, prior = KnownDraws(jd.Status.CONVERGED), {"w": jd.Normal(5.0, 3.0)}
    jd.plot.prior_posterior(posterior, prior=prior, parameter="w", entry=1, ax=ax)
    x, y = curve(ax, "posterior")
    # Four standard errors of the peak's height, from 2**18 draws.
    np.testing.assert_allclose(y, stats.norm.pdf(x, 7, 2), atol=0.0011)
    assert_is_density(curve(ax, "prior"), stats.norm(5, 3))
    assert ax.get_xlabel() == "w[1]"


@pytest.mark.parametrize(
    ("status", "parameter", "entry", "message"),
    [
        (jd.Status.DEGENERATE, "rate", None, "its status is DEGENERATE"),
        ([0, 0], "rate", None, "got a batch of shape"),
        (0, None, None, "parameter must be"),
        (0, "w", 2, "entry must be from 0 to 1"),
        (0, "rate", 0, "is one number"),
    ],
)
def test_a_marginal_that_does_not_exist(status, parameter, entry, message):
    with pytest.raises(ValueError, match=message):
        sampled_marginal(KnownDraws(status), parameter, entry)
