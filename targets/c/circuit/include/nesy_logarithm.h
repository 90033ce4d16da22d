/* The logarithm and the quotient that end a query.
 *
 * Both are worked out in integers, so they need no libm and give the same bits on every device.
 * A fixed-point logarithm has NESY_LOG_BITS bits after the point.
 */
#ifndef NESY_LOGARITHM_H
#define NESY_LOGARITHM_H

#include "nesy_float.h"

#define NESY_LOG_BITS 31
#define NESY_LN2 1488522236

/* significand * 2^(exponent - 31). The significand's top bit is set, unless it is 0. */
typedef struct {
    uint32_t significand;
    int32_t exponent;
} nesy_parts;

/* The bits of the float nearest to whole * 2^exponent, which must be normal or zero. It scales in
 * integers, because clang 22 for Xtensa cannot compile a choice between two float constants. */
static inline uint32_t nesy_scaled_bits(int32_t whole, int32_t exponent) {
    const uint32_t bits = nesy_bits_of(nesy_nearest(whole));
    return whole ? bits + ((uint32_t)exponent << NESY_FLOAT_FRACTION_BITS) : 0;
}

/* The parts of a float that is normal or zero. */
static inline nesy_parts nesy_split_float(uint32_t bits) {
    nesy_parts parts;
    parts.significand = bits ? bits << 8 | NESY_TOP_BIT : 0;
    parts.exponent = (int32_t)(bits >> NESY_FLOAT_FRACTION_BITS) - NESY_FLOAT_BIAS;
    return parts;
}

/* The same for any float that is finite and not negative. A subnormal one counts units of 2^-149.
 */
static inline nesy_parts nesy_split_any_float(uint32_t bits) {
    if (bits > NESY_FLOAT_FRACTION || !bits)
        return nesy_split_float(bits);
    nesy_parts parts = nesy_split_float(nesy_bits_of(nesy_nearest((int32_t)bits)));
    parts.exponent -= 149;
    return parts;
}

static inline uint32_t nesy_high_product(uint32_t left, uint32_t right) {
    return (uint32_t)((uint64_t)left * right >> 32);
}

/* log(value^power) in fixed point, within power * 2^-27. */
static inline int64_t nesy_log_of_power(nesy_parts value, int32_t power) {
    /* The Chebyshev interpolant of log(1 + x) / x on [0, 1], highest power first. */
    static const uint32_t coefficients[] = {4266398,   28320639,   88060941,  175836833,
                                            265815432, 345479071,  427044738, 536580926,
                                            715809934, 1073741384, 2147483646};
    const uint32_t x = value.significand << 1;
    uint32_t series = 0;
    for (unsigned i = 0; i < sizeof coefficients / sizeof *coefficients; i++)
        series = coefficients[i] - nesy_high_product(x, series);
    return (int64_t)(value.exponent * power) * NESY_LN2 +
           (int64_t)((uint64_t)nesy_high_product(x, series) * (uint32_t)power);
}

/* The float nearest to a fixed-point logarithm. */
static inline float nesy_to_float(int64_t fixed) {
    uint64_t magnitude = (uint64_t)(fixed < 0 ? -fixed : fixed);
    int32_t exponent = -NESY_LOG_BITS;
    /* 27 bits or more stay. The last remembers what was dropped, so the cast rounds only once. */
    for (; magnitude >> 31; exponent += 5)
        magnitude = magnitude >> 5 | ((magnitude & 31) != 0);
    const int32_t rounded = (int32_t)magnitude;
    return nesy_float_of(nesy_scaled_bits(fixed < 0 ? -rounded : rounded, exponent));
}

/* One over a value: `factor * 2^-exponent`. The factor is 0 if the value is. */
typedef struct {
    float factor;
    int32_t exponent;
} nesy_divisor;

/* It is rounded up, so that a part that is the whole gives exactly 1. */
static inline nesy_divisor nesy_invert(nesy_parts whole) {
    const uint32_t divisor = whole.significand >> 8;
    uint32_t remainder = 1u << NESY_FLOAT_FRACTION_BITS, quotient = 0;
    for (unsigned digit = 0; divisor && digit < 3; digit++) {
        quotient = (quotient << 8) + (remainder << 8) / divisor;
        remainder = (remainder << 8) % divisor;
    }
    nesy_divisor inverse;
    inverse.factor =
        nesy_float_of(nesy_scaled_bits((int32_t)quotient + (divisor && remainder), -24));
    inverse.exponent = whole.exponent;
    return inverse;
}

static inline uint32_t nesy_at_most_one(float number) {
    return nesy_bits_of(number) < NESY_FLOAT_ONE ? nesy_bits_of(number) : NESY_FLOAT_ONE;
}

/* The bits of part / whole, at most 1. It is 0 below 2^-100, and where either is 0. */
static inline uint32_t nesy_divide(nesy_parts part, nesy_divisor whole) {
    const int32_t exponent = (int32_t)((uint32_t)part.exponent - (uint32_t)whole.exponent);
    if (!part.significand || !nesy_bits_of(whole.factor) || exponent < -100)
        return 0;
    const uint32_t scale = (uint32_t)(NESY_FLOAT_BIAS - 1 + (exponent < 1 ? exponent : 1));
    const float scaled =
        nesy_float_of((part.significand >> 8) + (scale << NESY_FLOAT_FRACTION_BITS));
    return nesy_at_most_one(nesy_times(scaled, whole.factor));
}

#endif
