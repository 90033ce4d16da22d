/* A tape: rows, each the sum or the largest of its terms. A term is `weight * (left * right)`, or a
 * part of that. Slot 0 holds 1, and the two vectors of inputs follow it.
 *
 * With NESY_PLAIN it runs in plain floats while nothing comes near underflow, and else again in the
 * number format. Both round alike, so they give the same bits, and only the cost differs.
 */
#ifndef NESY_TAPE_H
#define NESY_TAPE_H

#include "nesy_answer.h"

#ifdef __GNUC__
#define NESY_INLINED static inline __attribute__((always_inline))
#else
#define NESY_INLINED static inline
#endif
typedef uint32_t NESY_ALIASES nesy_word;
typedef float NESY_ALIASES nesy_plain;

/* A vector is two words and then its values: floats, or the format's own if it is wide. */
enum { NESY_WIDE, NESY_PHASE, NESY_VALUES };
#define NESY_FLOATS(vector) ((nesy_plain *)((vector) + NESY_VALUES))
#define NESY_SLOTS(vector) ((nesy_value *)(void *)((vector) + NESY_VALUES))

/* A plain float is zero or at least 2^-48. The weights are such that no term can then underflow. */
#define NESY_LEAST_PLAIN (-48)
#define NESY_LEAST_PLAIN_BITS ((uint32_t)(NESY_FLOAT_BIAS + NESY_LEAST_PLAIN) << 23)

/* The shape of a run. Lanes are rows that read the same slots, with their weights interleaved. */
#define NESY_PAIRS 1
#define NESY_WEIGHTED 2
#define NESY_MAXIMUM 4
#define NESY_TWO_LANES 8
#define NESY_FOUR_LANES 16
#define NESY_ONE_TERM 32
#define NESY_TWO_TERMS 64

/* Rows of one shape. The last run of a tape has none. */
typedef struct {
    nesy_index shape, width, rows;
} nesy_run_header;

/* A place in the tables. Each row lists the slots that it reads, then those that it writes. */
typedef struct {
    const nesy_run_header *run;
    const nesy_index *slot;
    const nesy_weight *weight;
} nesy_cursor;

/* With a floating-point unit, short tapes are also straight code. That returns as a sweep does. */
#define NESY_UNROLLED (NESY_SHORT && NESY_HAS_FPU)

typedef struct {
    nesy_cursor start;
    const nesy_index *outputs;
    nesy_index inputs[2], output_count;
#if NESY_UNROLLED
    int (*unrolled)(const float *weights, const nesy_plain *first, const nesy_plain *second,
                    nesy_plain *outputs);
#endif
} nesy_tape;

/* Less one, so that zero wraps around and is never the least. */
static inline uint32_t nesy_watch(uint32_t least, float value) {
    const uint32_t bits = nesy_bits_of(value) - 1;
    return least < bits ? least : bits;
}

static inline int nesy_is_plain(uint32_t least) {
    return least >= NESY_LEAST_PLAIN_BITS - 1;
}

#define NESY_SWEEP nesy_sweep
#define NESY_ROW nesy_row
#define NESY_T nesy_value
#define NESY_TIMES nesy_multiply
#define NESY_PLUS nesy_add
#define NESY_GREATER nesy_greater
#define NESY_WEIGHT nesy_load
#define NESY_WATCH(least, value) least
#include "nesy_sweep.h"

#if NESY_PLAIN && !NESY_UNROLLED
#define NESY_SWEEP nesy_sweep_plain
#define NESY_ROW nesy_row_plain
#define NESY_T nesy_plain
#define NESY_TIMES nesy_times
#define NESY_PLUS nesy_plus
#define NESY_GREATER(left, right) (nesy_bits_of(left) > nesy_bits_of(right))
#define NESY_WEIGHT
#define NESY_WATCH nesy_watch
#include "nesy_sweep.h"
#endif

static inline nesy_value nesy_element(const nesy_word *vector, unsigned index) {
#if NESY_PLAIN
    if (!vector[NESY_WIDE])
        return nesy_load_soft(NESY_FLOATS(vector)[index]);
#endif
    return NESY_SLOTS(vector)[index];
}

/* The two functions that run a tape leave its slots in the vector `slots`, unless it is unrolled.
 * This one returns 0 if plain floats will not do. */
#if NESY_PLAIN
static inline int nesy_try_plain(const nesy_tape *tape, const nesy_plain *first,
                                 const nesy_plain *second, nesy_word *outputs, nesy_word *slots) {
    slots[NESY_WIDE] = outputs[NESY_WIDE] = 0;
#if NESY_UNROLLED
    return tape->unrolled(tape->start.weight, first, second, NESY_FLOATS(outputs));
#else
    nesy_plain *to = NESY_FLOATS(slots);
    *to++ = 1.0f;
    for (const nesy_plain *end = first + tape->inputs[0]; first != end;)
        *to++ = *first++;
    for (const nesy_plain *end = second + tape->inputs[1]; second != end;)
        *to++ = *second++;
    if (!nesy_sweep_plain(tape, NESY_FLOATS(slots)))
        return 0;
    to = NESY_FLOATS(outputs);
    for (const nesy_index *slot = tape->outputs, *end = slot + tape->output_count; slot != end;)
        *to++ = NESY_FLOATS(slots)[*slot++];
    return 1;
#endif
}
#endif

/* The inputs are in their slots already. */
static inline void nesy_run_wide(const nesy_tape *tape, nesy_word *outputs, nesy_word *slots) {
    slots[NESY_WIDE] = outputs[NESY_WIDE] = 1;
    NESY_SLOTS(slots)[0] = NESY_ONE;
    nesy_sweep(tape, NESY_SLOTS(slots));
    for (unsigned output = 0; output < tape->output_count; output++)
        NESY_SLOTS(outputs)[output] = NESY_SLOTS(slots)[tape->outputs[output]];
}

#endif
