/* The most probable explanation: after a sweep, follow the largest terms back to the inputs. */
#ifndef NESY_TRACE_H
#define NESY_TRACE_H

#include "nesy_evidence.h"

/* Mark the operands of the largest term of the row at `at`, the first in a tie. */
static inline void nesy_mark(nesy_run_header run, nesy_cursor at, const nesy_word *slots,
                             uint8_t *reached) {
    const unsigned factors = run.shape & NESY_PAIRS ? 2 : 1;
    const nesy_index *winner = at.slot;
    nesy_value largest = NESY_ZERO;
    for (unsigned left = run.width; run.width > 1 && left; left--, at.slot += factors) {
        nesy_value term = nesy_element(slots, at.slot[0]);
        if (factors == 2)
            term = nesy_multiply(term, nesy_element(slots, at.slot[1]));
        if (run.shape & NESY_WEIGHTED)
            term = nesy_multiply(nesy_load(*at.weight++), term);
        if (nesy_greater(term, largest)) {
            largest = term;
            winner = at.slot;
        }
    }
    reached[winner[0]] = reached[winner[factors - 1]] = 1;
}

static inline size_t nesy_row_slots(nesy_run_header run) {
    return (size_t)run.width * (run.shape & NESY_PAIRS ? 2 : 1) + 1;
}

static inline size_t nesy_row_weights(nesy_run_header run) {
    return run.shape & NESY_WEIGHTED ? run.width : 0;
}

/* Set `reached` for each slot that the output `start` comes from, and clear it for the rest. The
 * tape has no lanes, and fills its slots in order. */
static inline void nesy_trace(const nesy_tape *tape, unsigned start, const nesy_word *slots,
                              uint8_t *reached) {
    nesy_cursor at = tape->start;
    size_t slot = 1u + tape->inputs[0] + tape->inputs[1];
    for (; at.run->rows; at.run++) {
        slot += at.run->rows;
        at.slot += at.run->rows * nesy_row_slots(*at.run);
        at.weight += at.run->rows * nesy_row_weights(*at.run);
    }
    nesy_clear(reached, slot);
    reached[tape->outputs[start]] = 1;
    while (at.run != tape->start.run) {
        const nesy_run_header run = *--at.run;
        for (unsigned left = run.rows; left; left--) {
            at.slot -= nesy_row_slots(run);
            at.weight -= nesy_row_weights(run);
            if (reached[--slot])
                nesy_mark(run, at, slots, reached);
        }
    }
}

/* `reached` has a mark for each leaf, and `assignment` a state for each variable. */
static inline void nesy_assign(const nesy_leaf *leaves, unsigned count, const uint8_t *reached,
                               int8_t *assignment) {
    for (unsigned leaf = 0; leaf < count; leaf++)
        if (reached[leaf])
            assignment[leaves[leaf].variable] = (int8_t)leaves[leaf].state;
}

#endif
