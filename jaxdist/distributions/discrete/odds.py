"""The two spellings of a probability, `probs` and `logits`. Whichever was given is the leaf."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxdist.core import constraints
from jaxdist.core.family import Family
from jaxdist.core.parameters import parameter, spelling
from jaxdist.special.elementary import log_complement, log_or_minus_inf, log_softmax, sigmoid


def logit(probs: Array) -> Array:
    return log_or_minus_inf(probs) - log_complement(probs)


def _softmax(logits: Array) -> Array:
    return jnp.exp(log_softmax(logits))


def binary_probs(constraint: constraints.Constraint, of: str = "logits") -> Any:
    """Declare `probs` as another spelling of `logits`."""
    return spelling(of, constraint, logit, sigmoid, is_stored=True)


BINARY_PROBS: Any = binary_probs(constraints.unit_interval)
BINARY_LOGITS: Any = parameter(constraints.extended_real)
CLASS_PROBS: Any = spelling(
    "logits", constraints.simplex, log_or_minus_inf, _softmax, is_stored=True
)
CLASS_LOGITS: Any = parameter(constraints.log_weights)


class Odds(NamedTuple):
    """The chances of success and failure, each to full relative precision."""

    p: Array
    q: Array
    log_p: Array
    log_q: Array


def binary_odds(family: Family) -> Odds:
    if "probs" in vars(family):
        p = vars(family)["probs"]
        return Odds(p, 1 - p, log_or_minus_inf(p), log_complement(p))
    return odds_of_logits(vars(family)["logits"])


def odds_of_logits(logits: Array) -> Odds:
    log_p, log_q = jax.nn.log_sigmoid(logits), jax.nn.log_sigmoid(-logits)
    # Not sigmoid, whose derivative p (1 - p) vanishes too soon for large logits.
    return Odds(jnp.exp(log_p), jnp.exp(log_q), log_p, log_q)


def class_log_probs(family: Family) -> Array:
    if "probs" in vars(family):
        return log_or_minus_inf(vars(family)["probs"])
    return log_softmax(vars(family)["logits"])
