"""Print the rational approximations that jaxdist/samplers/variates.py holds.

The normal quantile z of an upper tail probability p is written as r * R(r), with
r = sqrt(-2 log p) - sqrt(2 log 2). R is interpolated at Chebyshev points of
log(1 + r), from p = 1/2 down to the smallest p that a word of 32 or 64 bits gives.
"""

import mpmath as mp

mp.mp.dps = 80
CENTRE = mp.sqrt(2 * mp.log(2))


def quotient(r):
    return mp.sqrt(2) * mp.erfinv(1 - 2 * mp.exp(-((r + CENTRE) ** 2) / 2)) / r


def chebyshev_points(bits, count):
    end = mp.log1p(mp.sqrt(2 * (bits + 1) * mp.log(2)) - CENTRE)
    return [mp.expm1(end * mp.sin(mp.pi * (i + 0.5) / (2 * count)) ** 2) for i in range(count)]


def interpolate(bits, degree):
    """Return the numerator and denominator, lowest power first."""
    pairs = [(r, quotient(r)) for r in chebyshev_points(bits, 2 * degree + 1)]
    rows = [
        [r**j for j in range(degree + 1)] + [-value * r**j for j in range(1, degree + 1)]
        for r, value in pairs
    ]
    solution = list(mp.lu_solve(rows, [value for _, value in pairs]))
    return solution[: degree + 1], [mp.mpf(1), *solution[degree + 1 :]]


def largest_relative_error(bits, numerator, denominator):
    def ratio(r):
        top = sum(c * r**j for j, c in enumerate(numerator))
        return top / sum(c * r**j for j, c in enumerate(denominator))

    return max(abs(ratio(r) / quotient(r) - 1) for r in chebyshev_points(bits, 200))


if __name__ == "__main__":
    for bits, degree in ((32, 4), (64, 10)):
        polynomials = interpolate(bits, degree)
        print(f"# relative error {mp.nstr(largest_relative_error(bits, *polynomials), 2)}")
        print(tuple(tuple(float(c) for c in p) for p in polynomials))
