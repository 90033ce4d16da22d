/* The most probable explanation: after a maximising sweep, follow the winning terms back down. */
#ifndef NESY_MPE_H
#define NESY_MPE_H

#include "nesy_sweep.h"

static inline void nesy_rewind(unsigned shape, nesy_tape *at) {
    at->slot -= !!(shape & NESY_TERM) + !!(shape & NESY_PAIR);
    at->weight -= !!(shape & NESY_WEIGHTED);
}

/* Mark the operands of the operation at `at`: those of its larger term, or in a tie its first. */
static inline void nesy_mark(unsigned shape, nesy_tape at, const nesy_value *values,
                             uint8_t *active) {
    const nesy_index *winner = at.slot;
    if (shape >> NESY_SHAPE_BITS) {
        const nesy_value first = nesy_term(shape, &at, values);
        const nesy_index *const second = at.slot;
        if (nesy_greater(nesy_term(shape >> NESY_SHAPE_BITS, &at, values), first)) {
            winner = second;
            shape >>= NESY_SHAPE_BITS;
        }
    }
    active[winner[0]] = 1;
    if (shape & NESY_PAIR)
        active[winner[1]] = 1;
}

/* `at` is the end of a tape that has no twins and fills its slots in order. A mark for each slot
 * follows the values in the arena. */
static inline void nesy_explain(nesy_tape at, nesy_value *values, int8_t *assignment) {
    uint8_t *const active = (uint8_t *)(values + NESY_SLOTS);
    nesy_clear(active, NESY_SLOTS);
    active[NESY_ROOT] = 1;
    for (size_t slot = NESY_SLOTS; slot > NESY_INDICATORS + 2;) {
        const nesy_run_header run = *--at.run;
        for (unsigned left = run.count; left; left--) {
            at.slot--;
            nesy_rewind(run.shape, &at);
            nesy_rewind(run.shape >> NESY_SHAPE_BITS, &at);
            if (active[--slot])
                nesy_mark(run.shape, at, values, active);
        }
    }
    const uint8_t *leaf = active;
    for (unsigned variable = 0; variable < NESY_VARIABLE_COUNT; variable++)
        for (int8_t state = 0; state < NESY_STATE_COUNT(variable); state++)
            if (*leaf++)
                assignment[variable] = state;
}

#endif
