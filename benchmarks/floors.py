"""The least time that a kind of work could take."""

import jax
import jax.numpy as jnp

from benchmarks.harness import Peer
from jaxdist.special.platform import by_platform

PER_VALUE = 8


def compiled(function, *arguments):
    function = jax.jit(function)
    return lambda: function(*arguments)


def one_pass(data):
    return Peer("one sum of the data", compiled(jnp.sum, data))


def one_map(*arrays):
    return Peer("one pass over the data", compiled(lambda *x: sum(x) + 1, *arrays))


def exponentials(count):
    """Each value gives several, so that memory is not what is timed."""

    def several(x):
        return sum(jnp.exp(x - k) for k in range(PER_VALUE))

    x = jnp.linspace(0, 1, by_platform(cpu=2**20, accelerator=2**27))
    return Peer("its exponentials", compiled(several, x), share=PER_VALUE * x.size / count)
