/* log16: a value is a cost, -log(p) with NESY_FRACTION_BITS bits after the point. */
#ifndef NESY_LOG16_H
#define NESY_LOG16_H

#include "nesy_logarithm.h"

typedef uint32_t nesy_value;

/* NESY_ZERO_COST is more than the cost of any path, and less than 2^31. */
#define NESY_ZERO ((nesy_value)NESY_ZERO_COST)
#define NESY_ONE 0

static inline nesy_value nesy_load(nesy_weight weight) {
    return weight;
}

/* At most one of the two is a probability other than zero. */
static inline nesy_value nesy_add(nesy_value left, nesy_value right) {
    return left < right ? left : right;
}

static inline nesy_value nesy_multiply(nesy_value left, nesy_value right) {
    return nesy_add(left + right, NESY_ZERO);
}

static inline int nesy_greater(nesy_value left, nesy_value right) {
    return left < right;
}

static inline int64_t nesy_fixed_log(nesy_value value) {
    return -((int64_t)value << (NESY_LOG_BITS - NESY_FRACTION_BITS));
}

#endif
