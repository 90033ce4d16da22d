/* A posterior. Its tape also holds the backward pass, as further operations of the same sweep. */
#ifndef NESY_POSTERIOR_H
#define NESY_POSTERIOR_H

#include "nesy_sweep.h"

/* `outputs` are the slots of each outcome's joint probability, and then of their divisor. */
static inline int32_t nesy_posterior(const nesy_value *values, const nesy_index *outputs,
                                     float *log_probability, int32_t *best, float *probabilities) {
    for (unsigned output = 0; output <= NESY_OUTCOMES; output++)
        if (NESY_OVERFLOWED(values[outputs[output]]))
            return NESY_BAD_STATE;
    const int32_t status = nesy_conclude(values[NESY_ROOT], log_probability);
    if (status != NESY_OK)
        return status;
    const nesy_parts divisor = nesy_split(values[outputs[NESY_OUTCOMES]]);
    for (int32_t outcome = 0; outcome < NESY_OUTCOMES; outcome++) {
        const nesy_value joint = values[outputs[outcome]];
        probabilities[outcome] = nesy_probability(nesy_split(joint), divisor);
        if (nesy_greater(joint, values[outputs[*best]]))
            *best = outcome;
    }
    return NESY_OK;
}

#endif
