"""Judge 100,000 simulated A/B tests at once, and check that the verdicts are calibrated.

Run: python examples/ab_tests.py
"""

import itertools

import jax
import numpy as np

import jaxdist as jd

NUM_EXPERIMENTS = 100_000


def main():
    rate_key, size_key, sale_key = jax.random.split(jax.random.key(0), 3)
    prior = jd.Beta(20.0, 380.0)
    rates = prior.sample(rate_key, (2, NUM_EXPERIMENTS))
    visitors = jax.random.randint(size_key, rates.shape, 200, 5_000)
    sales = jd.Binomial(visitors, probs=rates).sample(sale_key)

    # Each arm is a data set of one count.
    model = jd.conjugate(jd.Binomial, prior, fixed={"total_count": visitors})
    a, b = model.update(sales[None]).posterior
    chance = np.asarray(jd.prob_greater(b, a))

    is_better = np.asarray(rates[1] > rates[0])
    print("P(B > A)       experiments  mean P  B really better")
    for low, high in itertools.pairwise([0, 0.05, 0.25, 0.5, 0.75, 0.95, 1]):
        band = (chance >= low) & (chance <= high)
        shares = f"{chance[band].mean():6.3f}  {is_better[band].mean():15.3f}"
        print(f"{low:.2f} to {high:.2f}  {band.sum():12,}  {shares}")


if __name__ == "__main__":
    main()
