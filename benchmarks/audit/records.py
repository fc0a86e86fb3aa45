"""Short records with the faults of real ones."""

from typing import NamedTuple

import numpy as np
from scipy import stats

SHORTEST, LONGEST = 5, 50
# The share of the usual number of records that the less common families get.
FEWER = 2 / 15


class Record(NamedTuple):
    """Values that float32 holds exactly. Where there is a `high`, each lies between the two."""

    values: np.ndarray
    high: np.ndarray | None = None


def log_uniform(rng, low, high, size=None):
    return np.exp(rng.uniform(np.log(low), np.log(high), size))


def in_float32(x):
    return np.asarray(x, np.float32).astype(float)


def spoiled(rng, x, is_positive):
    """Each fault strikes about one record in four, so many have several."""
    if rng.random() < 0.25:
        x[0] = x.max() * log_uniform(rng, 3, 300) if x.max() > 0 else 30
    if rng.random() < 0.25:
        x[1 : 1 + rng.integers(2, 2 + len(x) // 3)] = x[-1]
    if rng.random() < 0.3:
        grain = np.subtract(*np.percentile(x, [90, 10])) / log_uniform(rng, 2, 20) or 1
        x = np.ceil(x / grain) * grain
    if rng.random() < 0.25:
        x += log_uniform(rng, 10, 300 if is_positive else 1e4)
    if rng.random() < 0.25:
        x *= log_uniform(rng, 1e-12, 1e12)
    return in_float32(x)


def real(rng, n):
    draws = [
        lambda: rng.normal(size=n),
        lambda: rng.standard_t(log_uniform(rng, 0.7, 8), n),
        lambda: stats.genextreme.rvs(rng.uniform(-1, 0.6), size=n, random_state=rng),
    ]
    return Record(spoiled(rng, draws[rng.integers(3)](), False))


def positive(rng, n):
    draws = [
        lambda: rng.gamma(log_uniform(rng, 0.3, 30), size=n),
        lambda: rng.weibull(log_uniform(rng, 0.5, 8), n),
        lambda: rng.lognormal(0, log_uniform(rng, 0.1, 2), n),
    ]
    return Record(spoiled(rng, draws[rng.integers(3)](), True))


def two_humps(rng, n):
    n = max(n, 20)
    is_second = np.arange(n) % rng.integers(2, 5) == 0
    second = rng.normal(rng.uniform(1, 6), log_uniform(rng, 0.5, 2), n)
    x = np.where(is_second, second, rng.normal(size=n)).round(rng.choice([2, 8]))
    return Record(in_float32((x + rng.choice([0, 1000])) * log_uniform(rng, 1e-6, 1e6)))


def unitless(rng, n):
    x = rng.chisquare(log_uniform(rng, 0.3, 1e4), n)
    x[0] *= 30 if rng.random() < 0.25 else 1
    return Record(in_float32(np.ceil(x) if rng.random() < 0.3 else x))


def censored(draw):
    """Up to 95% on the right, or else all between inspections."""

    def record(rng, n):
        x = draw(rng, n).values
        if rng.random() < 0.7:
            ends = np.quantile(x, rng.uniform(0.05, 0.6, n if rng.random() < 0.5 else None))
            return Record(in_float32(np.minimum(x, ends)), np.where(x > ends, np.inf, x))
        visits = np.unique(in_float32(np.quantile(x, rng.uniform(0, 0.8, rng.integers(2, 6)))))
        ends, place = np.r_[-np.inf, visits, np.inf], np.searchsorted(visits, x)
        return Record(ends[place], ends[place + 1])

    return record


def cut_short(draw):
    """Up to half on the right, at one time."""

    def record(rng, n):
        x = draw(rng, n).values
        end = np.quantile(x, rng.uniform(0.5, 1), method="lower")
        return Record(np.minimum(x, end), np.where(x > end, np.inf, x))

    return record


def shares(size):
    def record(rng, n):
        x = rng.dirichlet(log_uniform(rng, 0.3, 30, size) * log_uniform(rng, 1, 100), n)
        # Multiples of a power of two add up to exactly 1.
        grain = 2.0 ** -rng.choice([5, 8, 22])
        x = np.maximum(np.floor(x / grain), 1) * grain
        x[np.arange(n), x.argmax(1)] += 1 - x.sum(1)
        return Record(x[:, 0] if size == 2 else x)

    return record


def angles(rng, n):
    x = rng.vonmises(rng.uniform(-3, 3), log_uniform(rng, 0.05, 1e4), n)
    return Record(in_float32(np.clip(x.round(rng.choice([1, 2, 8])), -3.14, 3.14)))


def counts(rng, n):
    count = log_uniform(rng, 0.1, 300)
    x = rng.poisson(log_uniform(rng, 0.2, 1e4) * rng.gamma(count, 1 / count, n))
    x[0] *= 30 if rng.random() < 0.2 else 1
    return Record(in_float32(x))


def with_zeros(draw):
    def record(rng, n):
        share = rng.uniform(0, 0.9) * (rng.random() < 0.8)
        return Record(draw(rng, n).values * (rng.random(n) >= share))

    return record


def ratios(rng, n):
    x = rng.f(*log_uniform(rng, 0.7, 300, 2), n)
    x[0] *= 30 if rng.random() < 0.25 else 1
    return Record(in_float32(np.ceil(x * 10) / 10 if rng.random() < 0.3 else x))


def trials(size):
    def record(rng, n):
        totals = log_uniform(rng, 2, log_uniform(rng, 3, 1e5), n if rng.random() < 0.7 else 1)
        odds = log_uniform(rng, 0.01, 1, size)
        probs = rng.dirichlet(odds / odds.sum() * log_uniform(rng, 1, 1e4), n)
        return Record(in_float32(rng.multinomial(totals.astype(int), probs)))

    return record


def points(rng, n):
    x = rng.normal(size=(n, 2)) @ [[1, rng.normal()], [0, 1]]
    x /= np.sqrt(rng.gamma(log_uniform(rng, 0.5, 10), size=(n, 1)))
    return Record(np.stack([spoiled(rng, column, False) for column in x.T], -1))


def matrices(rng, n):
    df, tril = log_uniform(rng, 3, 300), [[1, 0], [rng.normal(), log_uniform(rng, 0.3, 3)]]
    x = stats.wishart.rvs(df, tril @ np.transpose(tril), n, random_state=rng)
    x[0] *= 30 if rng.random() < 0.25 else 1
    return Record(in_float32(x * log_uniform(rng, 1e-6, 1e6)))


def draw_many(draw, count, seed):
    rng = np.random.default_rng(seed)
    return [draw(rng, int(log_uniform(rng, SHORTEST, LONGEST + 1))) for _ in range(count)]
