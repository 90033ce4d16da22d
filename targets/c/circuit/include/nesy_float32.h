/* root32 and uniform32: plain floats. The weights were chosen so that every value is normal. */
#ifndef NESY_FLOAT32_H
#define NESY_FLOAT32_H

#include "nesy_logarithm.h"

typedef float nesy_value;

#define NESY_ZERO 0.0f
#define NESY_ONE 1.0f

static inline nesy_value nesy_load(nesy_weight weight) {
    return weight;
}

static inline nesy_value nesy_multiply(nesy_value left, nesy_value right) {
    return nesy_times(left, right);
}

static inline nesy_value nesy_add(nesy_value left, nesy_value right) {
    return nesy_plus(left, right);
}

static inline int nesy_greater(nesy_value left, nesy_value right) {
    return nesy_bits_of(left) > nesy_bits_of(right);
}

static inline nesy_parts nesy_split(nesy_value value) {
    return nesy_split_float(nesy_bits_of(value));
}

static inline int64_t nesy_fixed_log(nesy_value value) {
    return nesy_log_of_power(nesy_split(value), NESY_ROOT_INDEX);
}

#endif
