/* When to give up on rules over time.
 *
 * The doubt adds up how much likelier each step's evidence would have been at a first step than it
 * was after the steps before, and never falls below 0. It is in nats, in fixed point.
 */
#ifndef NESY_RESTART_H
#define NESY_RESTART_H

#include "nesy_logarithm.h"
#include "nesy_types.h"

#define NESY_DOUBT_BITS 16
#define NESY_MOST_DOUBT (UINT32_C(14) << NESY_DOUBT_BITS)

/* Returns one more than the limit for anything past it. */
static inline uint32_t nesy_doubt_after(uint32_t doubt, int64_t fixed_log_odds) {
    const unsigned shift = NESY_LOG_BITS - NESY_DOUBT_BITS;
    const int64_t sum = ((int64_t)doubt << shift) + fixed_log_odds;
    return sum < 0                          ? 0
           : sum >> shift > NESY_MOST_DOUBT ? NESY_MOST_DOUBT + 1
                                            : (uint32_t)(sum >> shift);
}

/* Note a restart in `restarted`, which is null if the rules are never given up on. Returns whether
 * to give up at this step, as an earlier stage may have decided for all. */
static inline uint32_t nesy_gives_up(uint32_t doubt, int32_t status, int32_t *restarted) {
    if (!restarted)
        return 0;
    if (status == NESY_IMPOSSIBLE)
        *restarted |= NESY_RULED_OUT;
    if (doubt > NESY_MOST_DOUBT)
        *restarted |= NESY_GAVE_UP;
    return (uint32_t)*restarted & NESY_GAVE_UP;
}

#endif
