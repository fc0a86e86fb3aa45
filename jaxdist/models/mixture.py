"""A mixture of one family, as it is reported. EM fits its components as plain families."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp

from jaxdist.core.arrays import Shape
from jaxdist.core.distribution import Distribution
from jaxdist.core.fittable import Leaves
from jaxdist.core.observations import Observations
from jaxdist.data.arrangement import to_observations
from jaxdist.data.layout import Layout
from jaxdist.distributions.composed.mixture import MixtureSameFamily
from jaxdist.models.family import FamilyModel, with_entries
from jaxdist.models.model import Report

# The leaf of the mixing weights. No parameter can have this name.
SHARES = "mixing weights"


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class MixtureModel(FamilyModel):
    """Its fitted leaves have shape `(results, components, entries, ...)`."""

    num_components: int = dataclasses.field(metadata={"static": True})

    def num_coefficients(self, layout: Layout, num_coordinates: int) -> int:
        return self.num_components * (super().num_coefficients(layout, num_coordinates) + 1) - 1

    def report(self, layout: Layout, data: Observations, fitted: Leaves, fixed: Leaves) -> Report:
        shape, count, entries = layout.result_shape, self.num_components, layout.entry_shape
        fitted = dict(fitted)
        shares = fitted.pop(SHARES).reshape(*shape, count)

        def build(leaves: Leaves, shares: Any, batch: Shape) -> tuple[Distribution, Distribution]:
            """Each leaf has shape `(*batch, components or 1, *entries, ...)`."""
            full = (*batch, count, *entries)
            law = self.family._from_leaves(
                **{n: jnp.broadcast_to(x, full + x.shape[len(full) :]) for n, x in leaves.items()}
            )
            shares = jnp.broadcast_to(shares, (*batch, count))
            return law, MixtureSameFamily._from_weights(shares, with_entries(law, layout))

        leaves = {n: x.reshape(*shape, count, *entries, *x.shape[3:]) for n, x in fitted.items()}
        for name, x in (fixed | self.unknown(data)).items():
            leaves[name] = x.reshape(*shape, 1, *entries, *x.shape[1:])
        law, mixture = build(leaves, shares, shape)
        params = self.params(law, fitted) | {"weights": shares}
        if not data.fixed_by_row:
            return Report(params, mixture)
        batch = layout.observation_shape[: len(shape) + 1]
        leaves, shares = jax.tree.map(lambda x: jnp.expand_dims(x, layout.axis), (leaves, shares))
        for name, x in to_observations(data.fixed_by_row, layout).items():
            leaves[name] = jnp.expand_dims(x, len(batch))
        return Report(params, build(leaves, shares, batch)[1], mixture)
