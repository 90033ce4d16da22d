/* MAP over a few variables, by branch and bound.
 *
 * Fixing one more variable never raises a marginal, even after rounding. So a partial assignment
 * that does not beat the best complete one is dropped, and the result is that of trying them all.
 */
#ifndef NESY_MAP_H
#define NESY_MAP_H

#include "nesy_sweep.h"

/* The evidence being tried follows the values in the arena. */
static inline int32_t nesy_map(nesy_tape tape, const nesy_index *variables, const int8_t *states,
                               const float *soft, nesy_value *values, float *log_probability,
                               int8_t *assignment) {
    int8_t *const trying = (int8_t *)(values + NESY_SLOTS);
    for (unsigned variable = 0; variable < NESY_VARIABLE_COUNT; variable++)
        trying[variable] = states[variable];
    nesy_value best = NESY_ZERO;
    unsigned fixed = 0;
    do {
        const int32_t status = nesy_observe(trying, soft, values);
        if (status != NESY_OK)
            return status;
        nesy_sweep(tape, values);
        if (NESY_OVERFLOWED(values[NESY_ROOT]))
            return NESY_BAD_STATE;
        if (nesy_greater(values[NESY_ROOT], best)) {
            if (fixed < NESY_ASSIGNED) {
                const unsigned next = variables[fixed++];
                trying[next] = states[next] == NESY_MISSING ? 0 : states[next];
                continue;
            }
            best = values[NESY_ROOT];
            for (unsigned i = 0; i < NESY_ASSIGNED; i++)
                assignment[i] = trying[variables[i]];
        }
        for (; fixed; fixed--) {
            const unsigned last = variables[fixed - 1];
            if (states[last] == NESY_MISSING && ++trying[last] < NESY_STATE_COUNT(last))
                break;
            trying[last] = states[last];
        }
    } while (fixed);
    return nesy_conclude(best, log_probability);
}

#endif
