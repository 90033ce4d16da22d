/* scaled32: a float in [1, 2) and an exponent of its own, so that nothing underflows.
 *
 * Each result is rescaled at once, by moving bits, so there is never a restart. That also leaves
 * a compiler no rounding to skip by fusing a product with a sum.
 */
#ifndef NESY_SCALED32_H
#define NESY_SCALED32_H

#include "nesy_logarithm.h"

typedef struct NESY_ALIASES {
    uint32_t fraction; /* the bits of the float; 0 for zero */
    int32_t exponent;
} nesy_value;

#define NESY_ZERO ((nesy_value){0, -(INT32_C(1) << 30)})
#define NESY_ONE ((nesy_value){NESY_FLOAT_ONE, 0})

/* A term this many binary places below the other cannot change their rounded sum. */
#define NESY_NEGLIGIBLE 32

/* number * 2^exponent, for a positive, normal number. Exponents wrap, so that no value that
 * a damaged state could hold is undefined behaviour. */
static inline nesy_value nesy_rescale(float number, uint32_t exponent) {
    const uint32_t bits = nesy_bits_of(number);
    nesy_value value;
    value.fraction = (bits & NESY_FLOAT_FRACTION) | NESY_FLOAT_ONE;
    value.exponent = (int32_t)(exponent + (uint32_t)nesy_split_float(bits).exponent);
    return value;
}

#if NESY_WEIGHT_BYTES == 4
static inline nesy_value nesy_load(nesy_weight weight) {
    return NESY_ZERO_WEIGHTS && !nesy_bits_of(weight) ? NESY_ZERO : nesy_rescale(weight, 0);
}
#else
/* Some weight is outside float's range, so each has its exponent in the upper word. */
static inline nesy_value nesy_load(nesy_weight weight) {
    const uint32_t bits = (uint32_t)weight;
    return bits ? nesy_rescale(nesy_float_of(bits), (uint32_t)(weight >> 32)) : NESY_ZERO;
}
#endif

static inline nesy_value nesy_load_soft(float factor) {
    const nesy_parts parts = nesy_split_any_float(nesy_bits_of(factor));
    nesy_value value;
    value.fraction = (parts.significand >> 8 & NESY_FLOAT_FRACTION) | NESY_FLOAT_ONE;
    value.exponent = parts.exponent;
    return parts.significand ? value : NESY_ZERO;
}

static inline nesy_value nesy_multiply(nesy_value left, nesy_value right) {
    if (!left.fraction || !right.fraction)
        return NESY_ZERO;
    return nesy_rescale(nesy_times(nesy_float_of(left.fraction), nesy_float_of(right.fraction)),
                        (uint32_t)left.exponent + (uint32_t)right.exponent);
}

static inline nesy_value nesy_add(nesy_value left, nesy_value right) {
    const nesy_value large = left.exponent > right.exponent ? left : right;
    const nesy_value small = left.exponent > right.exponent ? right : left;
    const uint32_t shift = (uint32_t)large.exponent - (uint32_t)small.exponent;
    if (!small.fraction || shift > NESY_NEGLIGIBLE)
        return large;
    const uint32_t aligned = small.fraction - (shift << NESY_FLOAT_FRACTION_BITS);
    return nesy_rescale(nesy_plus(nesy_float_of(large.fraction), nesy_float_of(aligned)),
                        (uint32_t)large.exponent);
}

static inline int nesy_greater(nesy_value left, nesy_value right) {
    return left.exponent != right.exponent ? left.exponent > right.exponent
                                           : left.fraction > right.fraction;
}

static inline nesy_parts nesy_split(nesy_value value) {
    nesy_parts parts = nesy_split_float(value.fraction);
    parts.exponent = value.exponent;
    return parts;
}

static inline int64_t nesy_fixed_log(nesy_value value) {
    return nesy_log_of_power(nesy_split(value), 1);
}

#endif
