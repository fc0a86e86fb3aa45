"""Print the rational approximations that jaxdist/distributions/continuous/pearson_iii.py holds.

With `q = skew / 2` and `a = 1 / q**2`, the L-skewness is `t = 6 I(1/3; a, 2 a) - 3`. The inverse is
written as `q**2 = R(t**2) t**2 / (1 - t**2)`, and R is interpolated at Chebyshev points of [0, 1].
"""

import mpmath as mp

mp.mp.dps = 50


def point(q):
    a = 1 / q**2

    # The integrand of the incomplete beta function, in the distance from its peak over q.
    def kernel(w):
        return mp.exp(a * (q * w - 3 * mp.log((2 + mp.exp(q * w)) / 3)))

    cuts = [0, 1 / (1 + q), 4, 16 * (1 + q), mp.inf]
    left, right = mp.quad(lambda w: kernel(-w), cuts), mp.quad(kernel, cuts)
    square = (3 * (left - right) / (left + right)) ** 2
    return square, q**2 * (1 - square) / square


def points(count):
    """Near Chebyshev points, by a rough R."""
    squares = (mp.sin(mp.pi * (i + 0.5) / (2 * count)) ** 2 for i in range(count))
    return [point(mp.sqrt(y / (1 - y) * (9.42 - 3.88 * y**0.4))) for y in squares]


def interpolate(degree):
    """Return the numerator and denominator, lowest power first."""
    pairs = points(2 * degree + 1)
    rows = [
        [y**j for j in range(degree + 1)] + [-value * y**j for j in range(1, degree + 1)]
        for y, value in pairs
    ]
    solution = list(mp.lu_solve(rows, [value for _, value in pairs]))
    return solution[: degree + 1], [mp.mpf(1), *solution[degree + 1 :]]


if __name__ == "__main__":
    top, bottom = interpolate(12)
    error = max(
        abs(mp.polyval(top[::-1], y) / mp.polyval(bottom[::-1], y) / value - 1)
        for y, value in points(40)
    )
    print(tuple(map(float, top)), tuple(map(float, bottom)), mp.nstr(error, 2), sep="\n")
