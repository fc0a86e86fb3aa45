"""Float64 laws that SciPy lacks, or has with too few digits, built from those that it has."""

import numpy as np
from scipy import integrate, special, stats
from scipy.optimize import elementwise


class Law:
    """Moments and entropy by quadrature of the density between its own quantiles."""

    def __init__(self, law=None, **methods):
        for name in ("logpdf", "cdf", "sf", "ppf", "isf") if law else ():
            setattr(self, name, getattr(law, name))
        vars(self).update(methods)

    def expect(self, fn):
        def term(x):
            density = np.exp(self.logpdf(x))
            return np.where(density > 0, fn(x) * density, 0)

        cuts = np.sort([*self.ppf(np.array([0, 0.01, 0.5, 0.99, 1])), *getattr(self, "kinks", ())])
        with np.errstate(all="ignore"):
            return integrate.tanhsinh(term, cuts[:-1], cuts[1:], rtol=1e-13).integral.sum()

    def mean(self):
        return self.expect(lambda x: x)

    def var(self):
        mean = self.mean()
        return self.expect(lambda x: (x - mean) ** 2)

    def entropy(self):
        return -self.expect(self.logpdf)


def mapped(law, forward, inverse, log_slope, is_rising=True):
    """The law of `forward(X)`. `log_slope` is that of `inverse`."""
    (cdf, ppf), (sf, isf) = [(law.cdf, law.ppf), (law.sf, law.isf)][:: 1 if is_rising else -1]
    return Law(
        logpdf=lambda x: law.logpdf(inverse(x)) + log_slope(x),
        cdf=lambda x: cdf(inverse(x)),
        sf=lambda x: sf(inverse(x)),
        ppf=lambda q: forward(ppf(q)),
        isf=lambda q: forward(isf(q)),
    )


def affine(law, origin, factor):
    def inverse(x):
        return (x - origin) / factor

    return mapped(
        law, lambda x: origin + factor * x, inverse, lambda _: -np.log(abs(factor)), factor > 0
    )


def with_exact_quantiles(law):
    """SciPy stops some of its searches early."""

    def polished(tail, rough):
        def solve(q):
            q = np.asarray(q, float)
            x = rough(q)
            inner = np.where((q > 0) & (q < 1), x, 1.0)
            bracket = inner - 1e-3 * abs(inner) - 1e-9, inner + 1e-3 * abs(inner) + 1e-9
            root = elementwise.find_root(lambda x, q: tail(x) - q, bracket, args=(q,)).x
            return np.where((q > 0) & (q < 1), root, x)

        return solve

    return Law(law, ppf=polished(law.cdf, law.ppf), isf=polished(law.sf, law.isf))


def pearson(loc, scale, skew):
    return affine(stats.gamma(4 / skew**2), loc - 2 * scale / skew, scale * skew / 2)


def generalized_gamma(loc, scale, q):
    a = q**-2
    return Law(stats.gengamma(a, q / scale, scale=np.exp(loc - scale * np.log(a) / q)))


def generalized_logistic(loc, scale, concentration):
    c = concentration

    def inverse(x):
        return np.log1p(c * (x - loc) / scale) / c

    def log_slope(x):
        return -np.log(scale) - c * inverse(x)

    return mapped(stats.logistic(), lambda y: loc + scale * np.expm1(c * y) / c, inverse, log_slope)


def relaxed_bernoulli(temperature, logits):
    law = stats.logistic(logits / temperature, 1 / temperature)
    return mapped(law, special.expit, special.logit, lambda x: -np.log(x * (1 - x)))


def continuous_bernoulli(logits):
    law = stats.truncexpon(abs(logits), scale=1 / abs(logits))
    return Law(law) if logits < 0 else affine(law, 1.0, -1.0)


def rice(noncentrality, scale):
    law = stats.ncx2(2, (noncentrality / scale) ** 2, scale=scale**2)
    return mapped(law, np.sqrt, np.square, lambda x: np.log(2 * x))


def skew_normal(loc, scale, skew):
    law = stats.skewnorm(skew, loc, scale)

    def mass(low, high):
        return integrate.tanhsinh(law.pdf, low, high, rtol=1e-13).integral

    return with_exact_quantiles(
        Law(law, cdf=lambda x: mass(-np.inf, x), sf=lambda x: mass(x, np.inf))
    )


def two_piece(df, loc, scale, skew):
    t = stats.t(df)

    def tail(z, far, near):
        beyond = 2 * t.sf(np.where(z > 0, z / far, -z / near)) / (far + near)
        return np.where(z > 0, far * beyond, 1 - near * beyond)

    def distance(q, far, near):
        shares = q / far, (1 - q) / near
        ahead, behind = (t.isf(np.minimum(x * (far + near) / 2, 0.5)) for x in shares)
        return far * ahead - near * behind

    def logpdf(x):
        z = (x - loc) / scale
        return t.logpdf(np.where(z > 0, z / skew, z * skew)) - np.log(scale * (skew + 1 / skew) / 2)

    return Law(
        logpdf=logpdf,
        cdf=lambda x: tail((loc - x) / scale, 1 / skew, skew),
        sf=lambda x: tail((x - loc) / scale, skew, 1 / skew),
        ppf=lambda q: loc - scale * distance(q, 1 / skew, skew),
        isf=lambda q: loc + scale * distance(q, skew, 1 / skew),
        kinks=[loc],
    )


class Table:
    """A law of counts from 0, by its masses."""

    def __init__(self, masses):
        self.masses, self.counts = masses, np.arange(len(masses))
        self._below = np.append(0, np.cumsum(masses))
        self._above = np.append(np.cumsum(masses[::-1])[::-1], 0)

    def logpmf(self, x):
        return np.log(self.masses[int(x)])

    def cdf(self, x):
        return self._below[np.asarray(x, int) + 1]

    def sf(self, x):
        return self._above[np.asarray(x, int) + 1]

    def ppf(self, q):
        return np.searchsorted(self._below[1:], q)

    def isf(self, q):
        return np.searchsorted(-self._above[1:], -q)

    def mean(self):
        return self.masses @ self.counts

    def var(self):
        return self.masses @ (self.counts - self.mean()) ** 2

    def entropy(self):
        return special.entr(self.masses).sum()


def gated(base, gate, drops_zero):
    masses = base.pmf(np.arange(2000))
    if drops_zero:
        masses = np.append(0, masses[1:] / masses[1:].sum())
    return Table((1 - gate) * masses + gate * (np.arange(2000) == 0))
