"""The least time that a kind of work could take."""

import jax
import jax.numpy as jnp

from benchmarks.harness import Peer
from jaxdist.special.platform import by_platform

CHAIN = 8


def compiled(function, *arguments):
    function = jax.jit(function)
    return lambda: function(*arguments)


def one_pass(data):
    return Peer("one sum of the data", compiled(jnp.sum, data))


def one_map(*arrays):
    return Peer("one pass over the data", compiled(lambda *x: sum(x) + 1, *arrays))


def exponentials(count):
    """Each value goes through several, so that memory is not what is timed."""

    def chain(x):
        for _ in range(CHAIN):
            x = jnp.exp(-x)
        return x

    x = jnp.linspace(0, 1, by_platform(cpu=2**20, accelerator=2**27))
    return Peer("its exponentials", compiled(chain, x), share=CHAIN * x.size / count)
