"""The supported pairs."""

from typing import Any

from jaxdist.bayes.conjugate import counts, normal, normal_vector
from jaxdist.bayes.conjugate.pair import Pair

_PAIRS: tuple[type[Pair], ...] = (
    counts.BetaPrior,
    counts.DirichletPrior,
    counts.PoissonRate,
    counts.ExponentialRate,
    normal.NormalMean,
    normal.NormalPrecision,
    normal.NormalMeanAndPrecision,
    normal_vector.VectorMean,
    normal_vector.VectorPrecision,
    normal_vector.VectorMeanAndPrecision,
)


def find_pair(family: Any, prior: Any) -> Pair:
    for pair in _PAIRS:
        if any(family is own for own in pair.likelihoods) and type(prior) is pair.prior_family:
            return pair(family)
    listed = "".join(
        f"\n  {', '.join(own.__name__ for own in pair.likelihoods)}: "
        f"{pair.prior_family.__name__} on the {pair.subject}"
        for pair in _PAIRS
    )
    name = family.__name__ if isinstance(family, type) else repr(family)
    given = f"the class {prior.__name__}" if isinstance(prior, type) else type(prior).__name__
    raise ValueError(
        f"{given} is not a conjugate prior for {name}. Use jd.posterior for any other prior. "
        f"The supported likelihoods and priors are:{listed}"
    )
