/* float64: plain doubles. They may be in software, so comparisons and the logarithm use bits. */
#ifndef NESY_FLOAT64_H
#define NESY_FLOAT64_H

#include "nesy_logarithm.h"

typedef double nesy_value;

#define NESY_ZERO 0.0
#define NESY_ONE 1.0

#define NESY_DOUBLE_BIAS 1023
#define NESY_DOUBLE_FRACTION_BITS 52
#define NESY_DOUBLE_INFINITE_EXPONENT 0x7FF

static inline uint64_t nesy_magnitude(nesy_value value) {
    union {
        double number;
        uint64_t bits;
    } word;
    word.number = value;
    return word.bits << 1 >> 1;
}

/* Only soft evidence far above 1 does this. */
#define NESY_OVERFLOWED(value)                                                                     \
    (nesy_magnitude(value) >> NESY_DOUBLE_FRACTION_BITS == NESY_DOUBLE_INFINITE_EXPONENT)

/* A root so small that an underflow on the way may have changed it. */
#define NESY_UNDERFLOWED(root)                                                                     \
    ((int)(nesy_magnitude(root) >> NESY_DOUBLE_FRACTION_BITS) < NESY_LEAST_ROOT_EXPONENT)

static inline nesy_value nesy_load(nesy_weight weight) {
    return weight;
}

static inline nesy_value nesy_load_soft(float factor) {
    return (nesy_value)factor;
}

static inline nesy_value nesy_multiply(nesy_value left, nesy_value right) {
#ifdef __XTENSA__
    return left * right;
#else
    /* With doubles in hardware, a compiler could fuse this with an addition and skip a rounding. */
    volatile nesy_value product = left * right;
    return product;
#endif
}

static inline nesy_value nesy_add(nesy_value left, nesy_value right) {
    return left + right;
}

static inline int nesy_greater(nesy_value left, nesy_value right) {
    return nesy_magnitude(left) > nesy_magnitude(right);
}

static inline nesy_parts nesy_split(nesy_value value) {
    uint64_t bits = nesy_magnitude(value);
    nesy_parts parts = {0, 0};
    if (bits) {
        /* A subnormal number moves up until it is normal. */
        for (; !(bits >> NESY_DOUBLE_FRACTION_BITS); bits <<= 1)
            parts.exponent--;
        parts.significand = (uint32_t)(bits >> (NESY_DOUBLE_FRACTION_BITS - 31)) | NESY_TOP_BIT;
        parts.exponent += (int32_t)(bits >> NESY_DOUBLE_FRACTION_BITS) - NESY_DOUBLE_BIAS;
    }
    return parts;
}

static inline int64_t nesy_fixed_log(nesy_value value) {
    return nesy_log_of_power(nesy_split(value), 1);
}

#endif
