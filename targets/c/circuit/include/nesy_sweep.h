/* The loop that runs a tape. nesy_tape.h includes it once for each kind of value, and defines:
 *
 * NESY_SWEEP, NESY_ROW   the names of the two functions
 * NESY_T                 the type of a slot
 * NESY_TIMES, NESY_PLUS, NESY_GREATER, NESY_WEIGHT   its arithmetic
 * NESY_WATCH(least, value)   what notes a value that is too small for it
 */

#define NESY_OPERAND()                                                                             \
    term = slots[*at->slot++];                                                                     \
    if (shape & NESY_PAIRS)                                                                        \
    term = NESY_TIMES(term, slots[*at->slot++])
#define NESY_TERM() (shape & NESY_WEIGHTED ? NESY_TIMES(NESY_WEIGHT(*at->weight++), term) : term)
#define NESY_START(sum) sum = NESY_TERM();
#define NESY_ADD(sum)                                                                              \
    next = NESY_TERM();                                                                            \
    sum = !(shape & NESY_MAXIMUM) ? NESY_PLUS(sum, next) : NESY_GREATER(next, sum) ? next : sum;
#define NESY_STORE(sum)                                                                            \
    slots[*at->slot++] = sum;                                                                      \
    least = NESY_WATCH(least, sum);
#define NESY_EACH_LANE(step)                                                                       \
    step(a) if (shape & (NESY_TWO_LANES | NESY_FOUR_LANES)) {                                      \
        step(b)                                                                                    \
    }                                                                                              \
    if (shape & NESY_FOUR_LANES) {                                                                 \
        step(c) step(d)                                                                            \
    }

/* `shape` is a constant at each call, so that the loops decode nothing. */
NESY_INLINED uint32_t NESY_ROW(unsigned shape, unsigned width, nesy_cursor *at, NESY_T *slots,
                               uint32_t least) {
    NESY_T term, next, a, b, c, d;
    NESY_OPERAND();
    b = c = d = term;
    NESY_EACH_LANE(NESY_START)
    if (!(shape & NESY_ONE_TERM)) {
        do {
            NESY_OPERAND();
            NESY_EACH_LANE(NESY_ADD)
        } while (!(shape & NESY_TWO_TERMS) && --width > 1);
    }
    NESY_EACH_LANE(NESY_STORE)
    return least;
}

#define NESY_CASE(shape)                                                                           \
    case shape:                                                                                    \
        do                                                                                         \
            least = NESY_ROW(shape, width, &at, slots, least);                                     \
        while (--rows);                                                                            \
        break;

/* Returns 0 as soon as a run has left a value that is too small. */
static int NESY_SWEEP(const nesy_tape *tape, NESY_T *slots) {
    nesy_cursor at = tape->start;
    uint32_t least = UINT32_MAX;
    for (unsigned rows; (rows = at.run->rows) != 0 && nesy_is_plain(least); at.run++) {
        const unsigned width = at.run->width;
        switch (at.run->shape) {
            NESY_SHAPES(NESY_CASE)
        default: /* A tape may have no runs at all. */
            (void)slots, (void)width;
        }
    }
    return nesy_is_plain(least);
}

#undef NESY_SWEEP
#undef NESY_ROW
#undef NESY_T
#undef NESY_TIMES
#undef NESY_PLUS
#undef NESY_GREATER
#undef NESY_WEIGHT
#undef NESY_WATCH
