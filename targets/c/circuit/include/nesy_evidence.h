/* Turning states and soft evidence into a tape's inputs. */
#ifndef NESY_EVIDENCE_H
#define NESY_EVIDENCE_H

#include "nesy_tape.h"

/* An input of a tape: that a variable is in a state, and where the soft evidence for that is. */
typedef struct {
    nesy_index variable, state, indicator;
} nesy_leaf;

#if NESY_PLAIN
/* Returns 0 if some evidence is no plain float, or is bad. */
static inline int nesy_observe_plain(const nesy_leaf *leaf, unsigned count, const int8_t *states,
                                     const float *soft, nesy_plain *to) {
    for (const nesy_plain *end = to + count; to != end; leaf++, to++) {
        const int state = states[leaf->variable];
        uint32_t bits = NESY_FLOAT_ONE;
        if (state != NESY_MISSING && state != (int)leaf->state) {
            if ((uint8_t)state >= NESY_STATE_COUNT(leaf->variable))
                return 0;
            bits = 0;
        } else if (NESY_SOFT && soft) {
            bits = nesy_bits_of(soft[leaf->indicator]);
            if (bits - NESY_LEAST_PLAIN_BITS > NESY_FLOAT_ONE - NESY_LEAST_PLAIN_BITS && bits)
                return 0;
        }
        *(nesy_word *)to = bits;
    }
    return 1;
}
#endif

/* Returns NESY_OK, or what is wrong with the evidence. */
static inline int32_t nesy_observe(const nesy_leaf *leaf, unsigned count, const int8_t *states,
                                   const float *soft, nesy_value *to) {
    (void)soft;
#if NESY_EVERY_INDICATOR
    /* The inputs are all the states in their order, and have no soft evidence. */
    (void)leaf, (void)count;
    for (unsigned variable = 0; variable < NESY_VARIABLE_COUNT; variable++) {
        const unsigned state = (uint8_t)states[variable], size = NESY_STATE_COUNT(variable);
        if (state < size) {
            for (unsigned other = 0; other < size; other++)
                to[other] = NESY_ZERO;
            to[state] = NESY_ONE;
        } else if (!NESY_COMPLETE && states[variable] == NESY_MISSING) {
            for (unsigned other = 0; other < size; other++)
                to[other] = NESY_ONE;
        } else {
            return nesy_diagnose(states);
        }
        to += size;
    }
#else
    for (const nesy_value *end = to + count; to != end; leaf++, to++) {
        const int state = states[leaf->variable];
        *to = NESY_ONE;
        if (state != NESY_MISSING && state != (int)leaf->state) {
            if ((uint8_t)state >= NESY_STATE_COUNT(leaf->variable))
                return NESY_BAD_STATE;
            *to = NESY_ZERO;
#if NESY_SOFT
        } else if (soft) {
            const uint32_t bits = nesy_bits_of(soft[leaf->indicator]);
            if (bits >= NESY_FLOAT_INFINITY && bits != NESY_TOP_BIT)
                return NESY_BAD_STATE;
            *to = nesy_load_soft(nesy_float_of(bits & ~NESY_TOP_BIT));
#endif
        }
    }
#endif
    return NESY_OK;
}

/* Run a tape whose only inputs are evidence. Its first output is the root. */
static inline int32_t nesy_ask(const nesy_tape *tape, const nesy_leaf *leaves, const int8_t *states,
                               const float *soft, nesy_word *outputs, nesy_word *slots) {
    const unsigned count = tape->inputs[1];
#if NESY_PLAIN
    nesy_plain *const inputs = NESY_FLOATS(slots) + 1;
    if (nesy_observe_plain(leaves, count, states, soft, inputs) &&
        nesy_try_plain(tape, inputs, inputs, outputs, slots))
        return NESY_OK;
#endif
    const int32_t status = nesy_observe(leaves, count, states, soft, NESY_SLOTS(slots) + 1);
    if (status != NESY_OK)
        return status;
    nesy_run_wide(tape, outputs, slots);
    for (unsigned output = 0; output < tape->output_count; output++)
        if (NESY_OVERFLOWED(NESY_SLOTS(outputs)[output]))
            return NESY_BAD_STATE;
    return NESY_OK;
}

#endif
