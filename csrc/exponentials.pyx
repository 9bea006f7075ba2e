"""The chance that a sum of independent exponential variables, scaled by positive and negative numbers, is above 0.

With the cumulant function K(z) = −Σ count log(1 − scale z), that chance is the integral of exp(K(z) − log z) / 2πi up
any line between 0 and the first pole. Bent onto the path of steepest descent, the integrand is real and falls as
exp(−τ² / 2). Nothing oscillates or cancels there, so some twenty points give eight digits, however far out the tail is.
"""

import numpy as np

from libc.math cimport M_PI, atan2, exp, fabs, hypot, log, log1p, sqrt
from libc.stdint cimport uint16_t, uint64_t
from libc.string cimport memcpy

cdef double STEP = 0.5  # in τ


def condense(const double[::1] values, const double[::1] counts):
    """At most two values for each sign and quarter of an octave, with counts that keep its first three moments.

    That is Gaussian quadrature: a sum of any smooth function of the values stays the same to about a millionth.
    Condensing twice is the same as condensing once, so parts can be condensed apart. Zeros are dropped.
    """
    cdef uint16_t[::1] slots = np.zeros(1 << 14, np.uint16)
    cdef double[:, ::1] bins = np.zeros((min(values.shape[0], 1 << 14) + 1, 5))  # a first value, and moments about it
    cdef double[:, ::1] found = np.empty((2, 2 * bins.shape[0]))
    cdef Py_ssize_t i, slot, used = 0, size = 0
    cdef uint64_t bits
    cdef double gap, term, mean, variance, skew, low, high
    with nogil:
        for i in range(values.shape[0]):
            if values[i] == 0:
                continue
            memcpy(&bits, &values[i], sizeof(bits))
            if not slots[bits >> 50]:
                used += 1
                slots[bits >> 50], bins[used, 0] = <uint16_t>used, values[i]
            slot = slots[bits >> 50]
            gap, term = values[i] / bins[slot, 0] - 1, 1 if counts is None else counts[i]
            bins[slot, 1] += term
            bins[slot, 2] += term * gap
            bins[slot, 3] += term * gap * gap
            bins[slot, 4] += term * gap * gap * gap
        for slot in range(1, used + 1):
            mean = bins[slot, 2] / bins[slot, 1]
            variance = bins[slot, 3] / bins[slot, 1] - mean * mean
            found[0, size], found[1, size] = bins[slot, 0] * (1 + mean), bins[slot, 1]
            size += 1
            if variance > 1e-12 * mean * mean + 1e-24:
                skew = (bins[slot, 4] / bins[slot, 1] - mean * (3 * variance + mean * mean)) / (2 * variance)
                low, high = skew - sqrt(skew * skew + variance), skew + sqrt(skew * skew + variance)
                found[0, size - 1], found[0, size] = bins[slot, 0] * (1 + mean + low), bins[slot, 0] * (1 + mean + high)
                found[1, size] = bins[slot, 1] * -low / (high - low)
                found[1, size - 1] -= found[1, size]
                size += 1
    return np.array(found[0, :size]), np.array(found[1, :size])


cdef struct Point:
    # K(z) − log z and its derivative at z = x + iy.
    double x, y, real, imaginary, slope_x, slope_y


cdef Point evaluate(const double[::1] scales, const double[::1] counts, double x, double y) noexcept nogil:
    cdef double size = x * x + y * y, along, across, factor
    cdef Point at = Point(x, y, -log(size) / 2, -atan2(y, x), -x / size, y / size)
    cdef Py_ssize_t i
    for i in range(scales.shape[0]):
        along, across = -scales[i] * x, -scales[i] * y
        size = (1 + along) * (1 + along) + across * across
        at.real -= counts[i] * (log1p(along * (2 + along) + across * across) if size > 0.5 else log(size)) / 2
        at.imaginary -= counts[i] * atan2(across, 1 + along)
        factor = counts[i] * scales[i] / size
        at.slope_x += factor * (1 + along)
        at.slope_y -= factor * across
    return at


cdef double find_saddle(
    const double[::1] scales, const double[::1] counts, double pole, double* curvature
) noexcept nogil:
    """Newton's method on the slope, which rises from −∞ at 0 to ∞ at the pole, within a shrinking bracket."""
    cdef double low = 0, high = pole, x = pole / 2, slope, term
    cdef Py_ssize_t i
    for _ in range(200):
        slope, curvature[0] = -1 / x, 1 / (x * x)
        for i in range(scales.shape[0]):
            term = scales[i] / (1 - scales[i] * x)
            slope += counts[i] * term
            curvature[0] += counts[i] * term * term
        if fabs(slope) < 1e-9 * sqrt(curvature[0]):
            break
        low, high = (x, high) if slope < 0 else (low, x)
        x -= slope / curvature[0]
        x = x if low < x < high else (low + high) / 2
    return x


cdef Point descend(
    const double[::1] scales, const double[::1] counts, Point at, double height, double precision
) noexcept nogil:
    """Newton's method for the point above the real axis where the exponent is real and has this height."""
    cdef double gap, size, dx, dy, share
    cdef Point tried
    for _ in range(100):
        gap, size = hypot(at.real - height, at.imaginary), at.slope_x * at.slope_x + at.slope_y * at.slope_y
        dx = ((height - at.real) * at.slope_x - at.imaginary * at.slope_y) / size
        dy = (-at.imaginary * at.slope_x - (height - at.real) * at.slope_y) / size
        if gap < precision:  # the last step needs no check
            return Point(at.x + dx, at.y + dy, height, 0, at.slope_x, at.slope_y)
        share = 1 if at.y + dy > 0 else -at.y / (2 * dy)
        while share > 1e-9:
            tried = evaluate(scales, counts, at.x + share * dx, at.y + share * dy)
            if hypot(tried.real - height, tried.imaginary) < gap:
                break
            share /= 2
        at = tried
    return at


def log_chance_above_zero(const double[::1] scales, const double[::1] counts):
    """Each scale has `count` variables, which need not be whole. The largest must be positive and have at least one."""
    cdef double largest = 0, curvature, saddle, top, term, total = 0, tau = 0
    cdef Py_ssize_t i
    cdef Point at
    with nogil:
        for i in range(scales.shape[0]):
            largest = max(largest, scales[i])
        saddle = find_saddle(scales, counts, 1 / largest, &curvature)
        top = evaluate(scales, counts, saddle, 0).real
        at = evaluate(scales, counts, saddle, STEP / sqrt(curvature))
        while tau < 12:
            tau += STEP
            at = descend(scales, counts, at, top - tau * tau / 2, 1e-4 + 1e-13 * fabs(top))
            term = at.y * tau * exp(-tau * tau / 2)
            total += term
            if term < 1e-9 * total:
                break
    return min(top + log(total * STEP / M_PI), 0.0)
