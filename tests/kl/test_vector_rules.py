"""Rules for vectors, matrices, tables and composed laws, by algebra, summation or sampling."""

import itertools

import jax
import numpy as np
import pytest
from scipy import special, stats

import jaxdist as jd

A, B = np.array([[2.0, 0.5], [0.5, 1.0]]), np.array([[1.0, -0.25], [-0.25, 3.0]])
LOC, OTHER = np.array([1.0, -2.0]), np.array([0.5, 0.0])


def gaussian(m, a, n, b):
    ratio = np.linalg.solve(b, a)
    square = (m - n) @ np.linalg.solve(b, m - n)
    return (np.trace(ratio) - np.linalg.slogdet(ratio)[1] - len(m) + square) / 2


def wishart(n, a, m, b):
    ratio, digammas = np.linalg.solve(b, a), special.digamma((n - np.arange(2)) / 2).sum()
    gammas = special.multigammaln(m / 2, 2) - special.multigammaln(n / 2, 2)
    return (
        gammas
        + ((n - m) * digammas + n * (np.trace(ratio) - 2) - m * np.log(np.linalg.det(ratio))) / 2
    )


def test_gaussians_in_every_form():
    scale = np.array([0.5, 2.0])
    laws = [
        (jd.MultivariateNormal(LOC, covariance_matrix=A), LOC, A),
        (jd.MultivariateNormal(OTHER, covariance_matrix=B), OTHER, B),
        (jd.MultivariateNormalDiag(OTHER, scale), OTHER, np.diag(scale**2)),
        (jd.Independent(jd.Normal(LOC, 1 / scale), 1), LOC, np.diag(scale**-2)),
    ]
    for (p, *ours), (q, *theirs) in itertools.product(laws, laws):
        np.testing.assert_allclose(jd.kl_divergence(p, q), gaussian(*ours, *theirs), 2e-6, 1e-15)


def test_common_factors_against_every_gaussian():
    factors, noise = (np.array([[1.0], [-3.0]]), A), np.array([0.5, 2.0])
    ours, *others = [
        *(jd.LowRankMultivariateNormal(f[:, 0], f, noise * f[0, 0]) for f in factors),
        jd.MultivariateNormal(OTHER, covariance_matrix=B),
        jd.Independent(jd.Normal(LOC, noise), 1),
    ]
    moments = [(f[:, 0], f @ f.T + np.diag(noise * f[0, 0])) for f in factors]
    own, *theirs = *moments, (OTHER, B), (LOC, np.diag(noise**2))
    got = jax.jit(lambda p, qs: [[jd.kl_divergence(p, q), jd.kl_divergence(q, p)] for q in qs])
    want = [[gaussian(*own, *each), gaussian(*each, *own)] for each in theirs]
    np.testing.assert_allclose(got(ours, others), want, 5e-6)


def test_wisharts_and_their_inverses():
    dfs, inverse = np.array([1.5, 4.0, 30.0]), np.linalg.inv
    want = [[wishart(n, A, m, B) for m in dfs] for n in dfs]
    for family, a, b in ((jd.Wishart, A, B), (jd.InverseWishart, inverse(A), inverse(B))):
        got = jd.kl_divergence(family(dfs[:, None], scale_matrix=a), family(dfs, scale_matrix=b))
        np.testing.assert_allclose(got, want, rtol=5e-6)


def test_joint_priors_add_the_mean_divergence_of_their_means():
    """The Gaussian divergence is linear in the precision, so its mean is its value at the mean."""
    p, q = (
        jd.NormalWishart(LOC, 2, 5, scale_matrix=A),
        jd.NormalWishart(OTHER, 3, 7, scale_matrix=B),
    )
    cov = np.linalg.inv(5 * A)
    want = wishart(5, A, 7, B) + gaussian(LOC, cov / 2, OTHER, cov / 3)
    np.testing.assert_allclose(jd.kl_divergence(p, q), want, rtol=2e-6)
    on_a_line = [jd.NormalWishart([m], c, 2 * a, scale_matrix=[[0.5 / r]]) for m, c, a, r in PRIORS]
    got = jd.kl_divergence(*(jd.NormalGamma(*row) for row in PRIORS))
    np.testing.assert_allclose(got, jd.kl_divergence(*on_a_line), rtol=2e-6)


PRIORS = [(1.0, 2.0, 3.0, 4.0), (-1.0, 0.5, 1.5, 1.0)]


def test_dirichlet():
    a, b = np.array([0.5, 2.0, 7.0]), np.array([3.0, 2.5, 1.0])
    log_betas = [special.gammaln(c).sum() - special.gammaln(c.sum()) for c in (a, b)]
    want = log_betas[1] - log_betas[0] + (a - b) @ (special.digamma(a) - special.digamma(a.sum()))
    np.testing.assert_allclose(jd.kl_divergence(jd.Dirichlet(a), jd.Dirichlet(b)), want, 2e-6)


def test_boxes_and_balls_must_be_covered():
    boxes = jd.UniformBox([[0, 0], [0, -2]], [1, 1]), jd.UniformBox([-1, -1], [1, 2])
    np.testing.assert_allclose(jd.kl_divergence(*boxes), [np.log(6), np.inf], rtol=1e-6)
    balls = jd.UniformBall([[0, 1], [0, 2.5]], 1), jd.UniformBall([0, 0], 3)
    np.testing.assert_allclose(jd.kl_divergence(*balls), [np.log(9), np.inf], rtol=1e-6)


@pytest.mark.parametrize(
    "spellings", [("probs", "probs"), ("logits", "logits"), ("probs", "logits")], ids=str
)
def test_classes_with_empty_ones(spellings):
    probs = np.array([[0.5, 0.5, 0.0], [0.125, 0.25, 0.625], [0.0, 0.0, 1.0]])
    with np.errstate(divide="ignore"):
        given = {"probs": probs, "logits": np.log(probs) + 3}
    p, q = (jd.Categorical(**{name: given[name]}) for name in spellings)
    want = special.rel_entr(probs[:, None], probs[None]).sum(-1)
    np.testing.assert_allclose(jd.kl_divergence(p[:, None], q), want, 2e-6, 1e-12)
    chances = np.array([0.0, 0.25, 1.0])
    given = {"probs": chances, "logits": special.logit(chances)}
    a, b = (jd.Bernoulli(**{name: given[name]}) for name in spellings)
    want = sum(special.rel_entr(c[:, None], c[None]) for c in (chances, 1 - chances))
    np.testing.assert_allclose(jd.kl_divergence(a[:, None], b), want, 2e-6, 1e-12)
    finite = jax.jit(
        jax.grad(lambda *d: jd.kl_divergence(*d[:2]) + jd.kl_divergence(*d[2:]), range(4))
    )
    assert all(np.isfinite(g).all() for g in jax.tree.leaves(finite(p[0], q[0], a[2], b[1])))


def test_counts_of_classes():
    a, b = [0.125, 0.25, 0.625], [0.5, 0.25, 0.25]
    counts = [c for c in itertools.product(range(5), repeat=3) if sum(c) == 4]
    want = stats.entropy(*(stats.multinomial(4, probs).pmf(counts) for probs in (a, b)))
    got = jd.kl_divergence(jd.Multinomial(4, probs=a), jd.Multinomial([4, 5], probs=b))
    np.testing.assert_allclose(got, [want, np.inf], rtol=2e-6)
    got = jd.kl_divergence(jd.OneHotCategorical(probs=a), jd.OneHotCategorical(probs=b))
    np.testing.assert_allclose(got, stats.entropy(a, b), rtol=2e-6)


def test_tables_are_matched_by_value():
    p = jd.JointTable([[0.25, 0.25], [0.5, 0.0]], [[1, 2], [5, 7]])
    q = jd.JointTable([[0.1, 0.2, 0.1], [0.3, 0.1, 0.2]], [[2, 1], [7, 6, 5]])
    want = special.rel_entr([0.25, 0.25, 0.5], [0.2, 0.3, 0.1]).sum()
    np.testing.assert_allclose(jd.kl_divergence(p, q), want, rtol=2e-6)
    assert jd.kl_divergence(q, p) == np.inf
    want = special.rel_entr([0.75, 0.25], [0.3, 0.4]).sum()
    np.testing.assert_allclose(jd.kl_divergence(p.marginal(1), q.marginal(1)), want, rtol=2e-6)


def test_independent_laws_add_up():
    p, q = jd.Normal(np.arange(6.0).reshape(2, 3), 1.0), jd.Normal(np.zeros((2, 3)), 1.0)
    got = jd.kl_divergence(jd.Independent(p, 1), jd.Independent(q[0], 1))
    np.testing.assert_allclose(got, [2.5, 25])
    nested = jd.Independent(jd.Independent(q, 1), 1)
    np.testing.assert_allclose(jd.kl_divergence(jd.Independent(p, 2), nested), 27.5)


def test_a_shared_bijector_changes_nothing():
    p = jd.Transformed(jd.Normal(0.0, 1.0), jd.bijectors.Affine(1.0, 2.0))
    q = jd.Transformed(jd.Normal(3.0, 1.0), jd.bijectors.Affine([1.0, 0.0], 2.0))
    np.testing.assert_allclose(jd.kl_divergence(p, q), [4.5, np.nan])
    with pytest.raises(NotImplementedError, match=r"Affine.*Exp"):
        jd.kl_divergence(p, jd.Transformed(jd.Normal(0.0, 1.0), jd.bijectors.Exp()))
