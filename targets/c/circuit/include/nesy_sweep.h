/* The full sweep: every node, from the leaves to the root.
 *
 * `values` starts with the indicators, then 0, then 1. An operation is one term or the sum of two,
 * and a term is `weight * (left * right)` or a part of that. Operations of one shape stand
 * together in a run, so that the inner loops decode nothing.
 */
#ifndef NESY_SWEEP_H
#define NESY_SWEEP_H

#include "nesy_answer.h"

/* The shape of a term. An operation's is its first term's, with the second's three bits above. */
#define NESY_TERM 1
#define NESY_PAIR 2
#define NESY_WEIGHTED 4
#define NESY_SHAPE_BITS 3
/* Two sums of the same two terms, each with weights of its own. */
#define NESY_TWIN 64

typedef struct {
    nesy_index shape;
    nesy_index count;
} nesy_run_header;

/* A place in the tables. Each operation lists the slots that it reads, then those that it writes.
 */
typedef struct {
    const nesy_run_header *run;
    const nesy_index *slot;
    const nesy_weight *weight;
} nesy_tape;

static inline nesy_value nesy_term(unsigned shape, nesy_tape *at, const nesy_value *values) {
    nesy_value value = values[*at->slot++];
    if (shape & NESY_PAIR)
        value = nesy_multiply(value, values[*at->slot++]);
    if (shape & NESY_WEIGHTED)
        value = nesy_multiply(nesy_load(*at->weight++), value);
    return value;
}

static inline nesy_value nesy_combine(nesy_value first, nesy_value second) {
    if (NESY_MAXIMISE)
        return nesy_greater(second, first) ? second : first;
    return nesy_add(first, second);
}

/* Set the indicators, and return NESY_OK or what is wrong with the evidence. */
static inline int32_t nesy_observe(const int8_t *states, const float *soft, nesy_value *values) {
    nesy_value *leaf = values;
    for (unsigned variable = 0; variable < NESY_VARIABLE_COUNT; variable++) {
        const unsigned state = (uint8_t)states[variable], count = NESY_STATE_COUNT(variable);
        if (state < count) {
            for (unsigned other = 0; other < count; other++)
                leaf[other] = NESY_ZERO;
            leaf[state] = NESY_ONE;
        } else if (!NESY_COMPLETE && states[variable] == NESY_MISSING) {
            for (unsigned other = 0; other < count; other++)
                leaf[other] = NESY_ONE;
        } else {
            return nesy_diagnose(states);
        }
        leaf += count;
    }
    leaf[0] = NESY_ZERO;
    leaf[1] = NESY_ONE;
#if NESY_SOFT
    for (unsigned indicator = 0; soft && indicator < NESY_INDICATORS; indicator++) {
        const uint32_t bits = nesy_bits_of(soft[indicator]);
        if (bits >= NESY_FLOAT_INFINITY && bits != NESY_TOP_BIT)
            return NESY_BAD_STATE;
        if (!nesy_is_zero(values[indicator]))
            values[indicator] = nesy_load_soft(nesy_float_of(bits & ~NESY_TOP_BIT));
    }
#else
    (void)soft;
#endif
    return NESY_OK;
}

static inline nesy_value nesy_mix(const nesy_weight *weights, nesy_value first, nesy_value second) {
    return nesy_combine(nesy_multiply(nesy_load(weights[0]), first),
                        nesy_multiply(nesy_load(weights[1]), second));
}

/* The loop for one shape, which is a constant here. NESY_SHAPES lists those that the tape has. */
#define NESY_RUN(shape)                                                                            \
    case shape:                                                                                    \
        do {                                                                                       \
            const unsigned parts = (shape) & NESY_TWIN ? ~(unsigned)NESY_WEIGHTED : ~0u;           \
            const unsigned second_shape = (shape) >> NESY_SHAPE_BITS;                              \
            const nesy_value first = nesy_term((shape) & parts, &at, values);                      \
            if (!second_shape) {                                                                   \
                values[*at.slot++] = first;                                                        \
                continue;                                                                          \
            }                                                                                      \
            const nesy_value second = nesy_term(second_shape & parts, &at, values);                \
            if ((shape) & NESY_TWIN) {                                                             \
                values[*at.slot++] = nesy_mix(at.weight, first, second);                           \
                values[*at.slot++] = nesy_mix(at.weight + 2, first, second);                       \
                at.weight += 4;                                                                    \
            } else {                                                                               \
                values[*at.slot++] = nesy_combine(first, second);                                  \
            }                                                                                      \
        } while (--count);                                                                         \
        break;

/* Run every operation, and return the end of the tape. */
static inline nesy_tape nesy_sweep(nesy_tape at, nesy_value *values) {
    (void)values; /* A circuit that is one leaf has no operation. */
    for (unsigned count; (count = at.run->count) != 0; at.run++) {
        switch (at.run->shape) {
            NESY_SHAPES(NESY_RUN)
        default:
            break;
        }
    }
    return at;
}

#endif
