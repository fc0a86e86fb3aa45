"""Gauss-Legendre rules that are right to the last bit."""

import decimal
import functools

import numpy as np


@functools.cache
def gauss_legendre(size: int) -> tuple[tuple[float, float], ...]:
    """Return pairs of node and weight on [0, 1], from the largest node down.

    NumPy's outermost weights are off by hundreds of roundings, and a decaying integrand puts its
    mass there. So its nodes only start Newton's method, which runs in 40 digits.
    """
    rule = []
    with decimal.localcontext(decimal.Context(prec=40)):
        for start in np.polynomial.legendre.leggauss(size)[0]:
            x = decimal.Decimal(float(start))
            for _ in range(2):
                below, value = decimal.Decimal(1), x
                for n in range(2, size + 1):
                    below, value = value, ((2 * n - 1) * x * value - (n - 1) * below) / n
                slope = size * (below - x * value) / (1 - x * x)
                x -= value / slope
            rule.append((float((1 - x) / 2), float(1 / ((1 - x * x) * slope * slope))))
    return tuple(rule)
