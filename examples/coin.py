"""Learn a coin toss by toss, beside its maximum likelihood estimate.

After three heads the MLE says that tails cannot happen, and the first tail costs it an infinite
loss. The posterior keeps some doubt. Run: python examples/coin.py
"""

import jax
import jax.numpy as jnp

import jaxdist as jd

TRUE_CHANCE = 0.6


def learn(model, toss):
    loss = -model.predictive().log_prob(toss)
    model = model.update(toss[None])
    return model, (model.posterior, loss)


def main():
    later = jd.Bernoulli(probs=TRUE_CHANCE).sample(jax.random.key(0), 996)
    tosses = jnp.concatenate([jnp.array([1, 1, 1, 0]), later])
    model, (posteriors, losses) = jax.lax.scan(
        learn, jd.conjugate(jd.Bernoulli, jd.Beta(2.0, 2.0)), tosses
    )
    # Column n weighs the first n + 1 tosses, so one call gives every running estimate.
    seen = jnp.triu(jnp.ones((len(tosses), len(tosses))))
    mle = jd.fit(jd.Bernoulli, jnp.broadcast_to(tosses[:, None], seen.shape), weights=seen)

    print("tosses    MLE  posterior mean   95% interval")
    for count in (1, 2, 3, 4, 10, 30, 100, 1000):
        posterior, estimate = posteriors[count - 1], mle.params["probs"][count - 1]
        low, high = posterior.icdf([0.025, 0.975])
        print(f"{count:6}  {estimate:.3f}  {posterior.mean():14.3f}  {low:.3f} to {high:.3f}")
    mle_loss = -mle.distribution[:-1].log_prob(tosses[1:]).sum()
    print(f"\nLoss in predicting each toss from those before: {losses.sum():.1f} nats")
    print(f"Minus the log evidence, which is the same: {-model.log_evidence:.1f}")
    print(f"The MLE's loss: {mle_loss:.1f}")


if __name__ == "__main__":
    main()
