"""How much work each kind of device is given."""

from typing import NamedTuple


class Sizes(NamedTuple):
    data_sets: int  # Of a thousand values each.
    mixture_points: int
    draws: int
    update_values: int
    kde_points: int
    shift_points: int
    # Peers that run on the host would take minutes at an accelerator's sizes.
    has_host_peers: bool

    def shrunk(self, factor):
        return Sizes(*(max(size // factor, 1000) for size in self[:-1]), self.has_host_peers)


SIZES = {
    "cpu": Sizes(2_000, 100_000, 1_000_000, 10_000_000, 16_384, 5_000, True),
    "accelerator": Sizes(10**6, 10**7, 10**8, 10**8, 10**6, 200_000, False),
}
