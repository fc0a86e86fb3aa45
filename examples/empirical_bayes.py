"""Let 2,000 simulated units set the prior that shrinks each one's success rate.

The prior is found in two ways, which agree. Run: python examples/empirical_bayes.py
"""

import jax
import jax.numpy as jnp
import optax

import jaxdist as jd


def updated(prior, successes, trials):
    return jd.conjugate(jd.Binomial, prior, fixed={"total_count": trials}).update(successes[None])


@jax.jit
def prior_by_evidence(successes, trials):
    def loss(logs):
        return -updated(jd.Beta(*jnp.exp(logs)), successes, trials).log_evidence.mean()

    optimizer = optax.adam(0.05)

    def step(carry, _):
        logs, state = carry
        updates, state = optimizer.update(jax.grad(loss)(logs), state)
        return (optax.apply_updates(logs, updates), state), None

    (logs, _), _ = jax.lax.scan(step, (jnp.zeros(2), optimizer.init(jnp.zeros(2))), length=1_000)
    return jd.Beta(*jnp.exp(logs))


def main():
    rate_key, size_key, success_key = jax.random.split(jax.random.key(0), 3)
    truth = jd.Beta(6.0, 18.0)
    rates = truth.sample(rate_key, 2_000)
    trials = jax.random.randint(size_key, rates.shape, 2, 60)
    successes = jd.Binomial(trials, probs=rates).sample(success_key)

    prior = jd.Beta(**jd.fit(jd.BetaBinomial, successes, fixed={"total_count": trials}).params)
    print(f"The true prior:               {truth}")
    print(f"By a BetaBinomial fit:        {prior}")
    print(f"By climbing the log evidence: {prior_by_evidence(successes, trials)}")

    shrunk = updated(prior, successes, trials).posterior.mean()
    print("\nRoot mean square error of the units' rates")
    for name, estimate in (("successes / trials", successes / trials), ("shrunk", shrunk)):
        print(f"{name:>20}: {jnp.sqrt(((estimate - rates) ** 2).mean()):.4f}")


if __name__ == "__main__":
    main()
