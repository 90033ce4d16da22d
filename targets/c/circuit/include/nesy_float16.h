/* root16: IEEE half precision, in integers. The root index keeps every value normal. */
#ifndef NESY_FLOAT16_H
#define NESY_FLOAT16_H

#include "nesy_logarithm.h"

/* Five bits of exponent, then ten of fraction. */
typedef uint16_t nesy_value;

#define NESY_ZERO 0
#define NESY_ONE 0x3C00

#define NESY_HALF_BIAS 15
#define NESY_HALF_FRACTION_BITS 10

static inline uint32_t nesy_half_significand(nesy_value value) {
    return (value & 0x3FFu) | 0x400u;
}

static inline int32_t nesy_half_exponent(nesy_value value) {
    return (value >> NESY_HALF_FRACTION_BITS) - NESY_HALF_BIAS;
}

static inline nesy_value nesy_load(nesy_weight weight) {
    return weight;
}

static inline nesy_value nesy_multiply(nesy_value left, nesy_value right) {
    if (!left || !right)
        return NESY_ZERO;
    const uint32_t product = nesy_half_significand(left) * nesy_half_significand(right);
    const uint32_t carry = product >> (2 * NESY_HALF_FRACTION_BITS + 1);
    const uint32_t shift = NESY_HALF_FRACTION_BITS + carry;
    /* To nearest, ties to even. */
    const uint32_t rounded = (product + (1u << (shift - 1)) - 1 + (product >> shift & 1)) >> shift;
    /* The leading bit of `rounded` adds the 1 that is taken off here, or 2 if it rounded over. */
    const int32_t exponent = nesy_half_exponent(left) + nesy_half_exponent(right) - 1;
    return (
        nesy_value)((((uint32_t)(exponent + NESY_HALF_BIAS) + carry) << NESY_HALF_FRACTION_BITS) +
                    rounded);
}

static inline int nesy_greater(nesy_value left, nesy_value right) {
    return left > right;
}

static inline int64_t nesy_fixed_log(nesy_value value) {
    nesy_parts parts;
    parts.significand = nesy_half_significand(value) << (31 - NESY_HALF_FRACTION_BITS);
    parts.exponent = nesy_half_exponent(value);
    return nesy_log_of_power(parts, NESY_ROOT_INDEX);
}

/* One of the two is zero. */
static inline nesy_value nesy_add(nesy_value left, nesy_value right) {
    return left | right;
}

#endif
