/* scaled64: as scaled32, with a double. It is kept in words, so that it needs no more alignment. */
#ifndef NESY_SCALED64_H
#define NESY_SCALED64_H

#include "nesy_logarithm.h"

typedef struct NESY_ALIASES {
    uint32_t fraction; /* the upper word of a double in [1, 2); 0 for zero */
    uint32_t low;
    int32_t exponent;
} nesy_value;

#define NESY_DOUBLE_BIAS 1023
#define NESY_DOUBLE_ONE 0x3FF00000u
#define NESY_DOUBLE_PLACE 20 /* of the exponent, in the upper word */

#define NESY_ZERO ((nesy_value){0, 0, -(INT32_C(1) << 30)})
#define NESY_ONE ((nesy_value){NESY_DOUBLE_ONE, 0, 0})

/* A term this many binary places below the other cannot change their rounded sum. */
#define NESY_NEGLIGIBLE 64

typedef union {
    double number;
    uint64_t bits;
} nesy_double_word;

/* The fraction, divided by 2^shift. */
static inline double nesy_double_of(nesy_value value, uint32_t shift) {
    nesy_double_word word;
    word.bits = (uint64_t)(value.fraction - (shift << NESY_DOUBLE_PLACE)) << 32 | value.low;
    return word.number;
}

/* number * 2^exponent, for a number that is zero, or positive and normal. */
static inline nesy_value nesy_rescale(double number, uint32_t exponent) {
    nesy_double_word word;
    word.number = number;
    const uint32_t high = (uint32_t)(word.bits >> 32);
    nesy_value value;
    value.fraction = (high & ((1u << NESY_DOUBLE_PLACE) - 1)) | NESY_DOUBLE_ONE;
    value.low = (uint32_t)word.bits;
    value.exponent = (int32_t)(exponent + (high >> NESY_DOUBLE_PLACE) - NESY_DOUBLE_BIAS);
    return high ? value : NESY_ZERO;
}

static inline nesy_value nesy_load(nesy_weight weight) {
    return nesy_rescale(weight, 0);
}

static inline nesy_value nesy_load_soft(float factor) {
    const nesy_parts parts = nesy_split_any_float(nesy_bits_of(factor));
    nesy_value value;
    value.fraction = parts.significand << 1 >> (32 - NESY_DOUBLE_PLACE) | NESY_DOUBLE_ONE;
    value.low = parts.significand << (1 + NESY_DOUBLE_PLACE);
    value.exponent = parts.exponent;
    return parts.significand ? value : NESY_ZERO;
}

static inline nesy_value nesy_multiply(nesy_value left, nesy_value right) {
    return nesy_rescale(nesy_double_of(left, 0) * nesy_double_of(right, 0),
                        (uint32_t)left.exponent + (uint32_t)right.exponent);
}

static inline nesy_value nesy_add(nesy_value left, nesy_value right) {
    const nesy_value large = left.exponent > right.exponent ? left : right;
    const nesy_value small = left.exponent > right.exponent ? right : left;
    const uint32_t shift = (uint32_t)large.exponent - (uint32_t)small.exponent;
    if (!small.fraction || shift > NESY_NEGLIGIBLE)
        return large;
    return nesy_rescale(nesy_double_of(large, 0) + nesy_double_of(small, shift),
                        (uint32_t)large.exponent);
}

static inline int nesy_greater(nesy_value left, nesy_value right) {
    return left.exponent != right.exponent   ? left.exponent > right.exponent
           : left.fraction != right.fraction ? left.fraction > right.fraction
                                             : left.low > right.low;
}

static inline nesy_parts nesy_split(nesy_value value) {
    const uint32_t top = value.fraction << (31 - NESY_DOUBLE_PLACE) | NESY_TOP_BIT;
    nesy_parts parts;
    parts.significand = value.fraction ? top | value.low >> (1 + NESY_DOUBLE_PLACE) : 0;
    parts.exponent = value.exponent;
    return parts;
}

static inline int64_t nesy_fixed_log(nesy_value value) {
    return nesy_log_of_power(nesy_split(value), 1);
}

#endif
