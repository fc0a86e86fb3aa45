"""Print the rational approximations that jaxdist/special/stirling.py holds.

With t = 1 / x, the function x * stirling_error(x) is interpolated at Chebyshev
points of t in [0, 1], the point t = 0 (where it is 1 / 12) included.
"""

import mpmath as mp

mp.mp.dps = 80


def scaled_error(t):
    if t == 0:
        return mp.mpf(1) / 12
    x = 1 / t
    return x * (mp.loggamma(x) - (x - 0.5) * mp.log(x) + x - mp.log(2 * mp.pi) / 2)


def interpolate(degree):
    """Return the numerator and denominator in t**2, lowest power first."""
    count = 2 * degree + 1
    nodes = [mp.sin(mp.pi * i / (2 * count - 2)) ** 2 for i in range(count)]
    rows = [
        [t ** (2 * j) for j in range(degree + 1)]
        + [-scaled_error(t) * t ** (2 * j) for j in range(1, degree + 1)]
        for t in nodes
    ]
    solution = list(mp.lu_solve(rows, [scaled_error(t) for t in nodes]))
    return solution[: degree + 1], [mp.mpf(1), *solution[degree + 1 :]]


def largest_relative_error(numerator, denominator):
    def ratio(t):
        top = sum(c * t ** (2 * j) for j, c in enumerate(numerator))
        return top / sum(c * t ** (2 * j) for j, c in enumerate(denominator))

    return max(abs(ratio(t) / scaled_error(t) - 1) for t in mp.linspace(0, 1, 500))


if __name__ == "__main__":
    for degree in (4, 10):
        polynomials = interpolate(degree)
        print(f"# relative error {mp.nstr(largest_relative_error(*polynomials), 2)}")
        print(tuple(tuple(float(c) for c in p) for p in polynomials))
