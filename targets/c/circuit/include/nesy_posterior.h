/* A posterior: quotients of a tape's outputs. */
#ifndef NESY_POSTERIOR_H
#define NESY_POSTERIOR_H

#include "nesy_evidence.h"

/* A probability, as two elements of the vector that is `vector` words into the arena. */
typedef struct {
    uint32_t vector, part, whole;
} nesy_quotient;

static inline nesy_parts nesy_element_parts(const nesy_word *vector, unsigned index) {
    if (NESY_PLAIN && !vector[NESY_WIDE])
        return nesy_split_float(vector[NESY_VALUES + index]);
    return nesy_split(NESY_SLOTS(vector)[index]);
}

/* Returns the first of the most probable outcomes. */
static inline int32_t nesy_posterior(const nesy_quotient *quotient, int32_t count,
                                     const nesy_word *arena, float *probabilities) {
    int32_t best = 0, outcome = 0;
    uint32_t highest = 0;
    while (outcome < count) {
        const nesy_quotient first = *quotient;
        const nesy_word *const vector = arena + first.vector;
        const nesy_divisor divisor = nesy_invert(nesy_element_parts(vector, first.whole));
        const int plain = NESY_PLAIN && !vector[NESY_WIDE] && divisor.exponent <= 24;
        /* A plain output is at least 2^-76. Its quotient is then in range, and one product gives
         * the same bits. */
        const uint32_t factor = nesy_bits_of(divisor.factor);
        const uint32_t scale = (uint32_t)divisor.exponent << NESY_FLOAT_FRACTION_BITS;
        const float inverse = nesy_float_of(factor ? factor - scale : 0);
        do {
            const uint32_t bits =
                plain ? nesy_at_most_one(nesy_times(NESY_FLOATS(vector)[quotient->part], inverse))
                      : nesy_divide(nesy_element_parts(vector, quotient->part), divisor);
            probabilities[outcome] = nesy_float_of(bits);
            if (bits > highest) {
                highest = bits;
                best = outcome;
            }
            quotient++;
        } while (++outcome < count && quotient->whole == first.whole &&
                 quotient->vector == first.vector);
    }
    return best;
}

#endif
