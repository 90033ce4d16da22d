/* What every evaluator shares: judging the evidence, and turning the root into an answer.
 *
 * A query's source file defines its sizes and includes one number format before this.
 */
#ifndef NESY_ANSWER_H
#define NESY_ANSWER_H

#include "nesy_logarithm.h"
#include "nesy_types.h"

#ifndef NESY_OVERFLOWED
#define NESY_OVERFLOWED(value) 0
#define NESY_UNDERFLOWED(root) 0
#endif

#define NESY_MINUS_INFINITY nesy_float_of(NESY_TOP_BIT | NESY_FLOAT_INFINITY)

static inline int nesy_is_zero(nesy_value value) {
    return !nesy_greater(value, NESY_ZERO);
}

#ifdef __GNUC__
#define nesy_clear(to, bytes) __builtin_memset(to, 0, bytes)
#define nesy_copy __builtin_memcpy
#else
#include <string.h>
#define nesy_clear(to, bytes) memset(to, 0, bytes)
#define nesy_copy memcpy
#endif

/* Say why an evaluator gave up. It stops at the first fault, which may not be the worst. */
static inline int32_t nesy_diagnose(const int8_t *states) {
    int32_t status = NESY_IMPOSSIBLE;
    for (unsigned variable = 0; variable < NESY_VARIABLE_COUNT; variable++) {
        if (states[variable] < NESY_MISSING || states[variable] >= NESY_STATE_COUNT(variable))
            return NESY_BAD_STATE;
        if (NESY_COMPLETE && states[variable] == NESY_MISSING)
            status = NESY_MISSING_INPUT;
    }
    return status;
}

/* Store the logarithm of the root if there is one, and return the status. */
static inline int32_t nesy_conclude(nesy_value root, float *log_probability) {
    if (NESY_OVERFLOWED(root) || NESY_UNDERFLOWED(root))
        return NESY_BAD_STATE;
    if (nesy_is_zero(root))
        return NESY_IMPOSSIBLE;
    *log_probability = nesy_to_float(nesy_fixed_log(root) + NESY_LOG_OFFSET);
    return NESY_OK;
}

#endif
