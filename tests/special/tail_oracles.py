"""The log tails in mpmath, by continued fractions, which the library itself does not use.

mpmath's own incomplete gamma and beta functions fail to converge at large parameters.
"""

import mpmath as mp

DIGITS = 70  # Enough for second differences, and for a tail of 1e-40 taken from its complement.


def _fraction(first, terms):
    """Evaluate 1 / (first + a1 / (b1 + a2 / (b2 + ...))) by Lentz's method."""
    value, c, d = first, first, mp.mpf(0)
    for n in range(1, 10**6):
        top, bottom = terms(n)
        # Whole-number arguments can make either of these exactly zero.
        c, d = (bottom + top / c) or mp.eps**2, 1 / ((bottom + top * d) or mp.eps**2)
        value *= c * d
        if n % 2 and abs(c * d - 1) < 100 * mp.eps:
            return 1 / value
    raise ArithmeticError("the continued fraction did not converge")


def _with_complement(log_tail):
    other = mp.log1p(-mp.exp(log_tail)) if log_tail < -1 else mp.log(-mp.expm1(log_tail))
    return log_tail, other


def gamma_tails(a, x):
    log_kernel = a * mp.log(x) - x - mp.loggamma(a)
    if x > a + 20:
        fraction = _fraction(x + 1 - a, lambda n: (n * (a - n), x + 2 * n + 1 - a))
        return _with_complement(log_kernel + mp.log(fraction))[::-1]
    fraction = _fraction(a, lambda n: ((-(a + n // 2) if n % 2 else n // 2) * x, a + n))
    return _with_complement(log_kernel + mp.log(fraction))


def beta_tails(a, b, x):
    # Near zero the lower fraction converges well past the mean, and the upper one only slowly.
    if x * (a + b + 2) > a + (1 if x > 0.5 else 20):
        return _lower_beta(b, a, 1 - x)[::-1]
    return _lower_beta(a, b, x)


def _lower_beta(a, b, x):
    def terms(n):
        m = n // 2
        top = -(a + m) * (a + b + m) if n % 2 else m * (b - m)
        return top * x / ((a + n - 1) * (a + n)), 1

    log_beta = mp.loggamma(a) + mp.loggamma(b) - mp.loggamma(a + b)
    log_kernel = a * mp.log(x) + b * mp.log1p(-x) - log_beta
    return _with_complement(log_kernel + mp.log(_fraction(mp.mpf(1), terms) / a))
