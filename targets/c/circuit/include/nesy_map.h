/* MAP over a few variables, by branch and bound.
 *
 * Fixing one more variable never raises a marginal, even after rounding. So a partial assignment
 * that does not beat the best complete one is dropped, and the result is that of trying them all.
 */
#ifndef NESY_MAP_H
#define NESY_MAP_H

#include "nesy_evidence.h"

/* The evidence being tried is at NESY_AT_MARKS in the arena. */
static inline int32_t nesy_map(const nesy_tape *tape, const nesy_leaf *leaves,
                               const uint16_t *variables, unsigned count, const int8_t *states,
                               const float *soft, nesy_word *arena, float *log_probability,
                               int8_t *assignment) {
    int8_t *const trying = (int8_t *)(arena + NESY_AT_MARKS);
    nesy_copy(trying, states, NESY_VARIABLE_COUNT);
    nesy_value best = NESY_ZERO;
    unsigned fixed = 0;
    do {
        const int32_t status = nesy_ask(tape, leaves, trying, soft, arena + NESY_AT_OUTPUTS, arena);
        if (status != NESY_OK)
            return status;
        const nesy_value root = nesy_element(arena + NESY_AT_OUTPUTS, 0);
        if (nesy_greater(root, best)) {
            if (fixed < count) {
                const unsigned next = variables[fixed++];
                trying[next] = states[next] == NESY_MISSING ? 0 : states[next];
                continue;
            }
            best = root;
            for (unsigned i = 0; i < count; i++)
                assignment[i] = trying[variables[i]];
        }
        for (; fixed; fixed--) {
            const unsigned last = variables[fixed - 1];
            if (states[last] == NESY_MISSING && ++trying[last] < NESY_STATE_COUNT(last))
                break;
            trying[last] = states[last];
        }
    } while (fixed);
    const int32_t status = nesy_conclude(best, log_probability);
    for (unsigned i = 0; status != NESY_OK && i < count; i++)
        assignment[i] = NESY_MISSING;
    return status;
}

#endif
