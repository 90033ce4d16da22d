/* Exact filtering, and smoothing with a fixed lag, by the forward-backward algorithm. A chain that
 * maximises follows its best path instead, by Viterbi's.
 *
 * The state is words: a header, each chain's belief, and a ring with an entry for each step whose
 * answers are held back. An entry is a status, a log-probability, and what each chain kept. Each of
 * those vectors says which phase it is for. No word of the state is trusted as an index.
 *
 * The source file defines NESY_CHAINS, NESY_HELD_MOST, and offsets in words: NESY_RING and
 * NESY_ENTRY_WORDS in the state, and in the arena NESY_AT_OUTPUTS and its kin. The slots come
 * first. With NESY_JUDGES it decides when to give up on the rules, by the state's word NESY_DOUBT.
 */
#ifndef NESY_FILTER_H
#define NESY_FILTER_H

#include "nesy_posterior.h"
#include "nesy_restart.h"
#include "nesy_trace.h"

enum { NESY_OLDEST, NESY_HELD };            /* the header: the ring's first entry, and how many */
enum { NESY_ENTRY_STATUS, NESY_ENTRY_LOG }; /* the start of an entry */

#define NESY_ENDS 0x100u /* beside an entry's status: its step gave up, and so ends a sequence */

enum { NESY_SETTLED = NESY_PHASE }; /* in a message's vector */

/* A state is held at this, and not let go, so that exponents stay within 32 bits for ever. */
#define NESY_LEAST_EXPONENT (-(INT32_C(1) << 27))

/* A message's total may be from 2^-6 to 2^12. Scaling by a power of two changes no answer. */
#define NESY_LEAST_TOTAL 0x3C800000u
#define NESY_MOST_TOTAL 0x45800000u

/* A phase is three tapes or four, for a step from some of a chain's states. A belief or a message
 * weighs each of those states, and ends with the total. */
enum {
    NESY_FORWARD,
    NESY_BACKWARD,
    NESY_ANSWER,
    NESY_AFRESH,
    NESY_TAPES = NESY_AFRESH + NESY_JUDGES
};

/* An independent part of the rules. `loop` is the phase after the last. `belief` is an offset in
 * the state, `kept` and any `message` in an entry, and `own` in the arena, where its evidence is
 * and later its answers. */
typedef struct {
    const nesy_tape *phases;
    const nesy_leaf *leaves;
    uint32_t phase_count, loop;
    uint32_t belief, kept, message, own;
} nesy_chain;

static inline nesy_word *nesy_entry(nesy_word *state, uint32_t age) {
    return state + NESY_RING + (state[NESY_OLDEST] + age) % NESY_HELD_MOST * NESY_ENTRY_WORDS;
}

static inline const nesy_tape *nesy_phase_of(const nesy_chain *chain, const nesy_word *vector) {
    const uint32_t number = vector[NESY_PHASE] < chain->phase_count ? vector[NESY_PHASE] : 0;
    return chain->phases + NESY_TAPES * number;
}

/* Set some elements to 0 or 1. The others must have been set in the same way. */
static inline void nesy_set(nesy_word *vector, unsigned from, unsigned end, int holds) {
    vector[NESY_WIDE] = !NESY_PLAIN;
    for (; from < end; from++) {
        if (NESY_PLAIN)
            vector[NESY_VALUES + from] = holds ? NESY_FLOAT_ONE : 0;
        else
            NESY_SLOTS(vector)[from] = holds ? NESY_ONE : NESY_ZERO;
    }
}

static NESY_ONE_COPY void nesy_evaluate_wide(const nesy_tape *tape, const nesy_word *first,
                                             const nesy_word *second, nesy_word *outputs,
                                             nesy_word *slots) {
    nesy_value *to = NESY_SLOTS(slots) + 1;
    for (unsigned input = 0; input < tape->inputs[0]; input++)
        *to++ = nesy_element(first, input);
    for (unsigned input = 0; input < tape->inputs[1]; input++)
        *to++ = nesy_element(second, input);
    nesy_run_wide(tape, outputs, slots);
}

static inline void nesy_evaluate(const nesy_tape *tape, const nesy_word *first,
                                 const nesy_word *second, nesy_word *outputs, nesy_word *slots) {
#if NESY_PLAIN
    if (!(first[NESY_WIDE] | second[NESY_WIDE]) &&
        nesy_try_plain(tape, NESY_FLOATS(first), NESY_FLOATS(second), outputs, slots))
        return;
#endif
    nesy_evaluate_wide(tape, first, second, outputs, slots);
}

/* Copy elements, divided by 2^shift, and with no exponent under `least`. They become plain floats
 * if they all can. */
static NESY_ONE_COPY void nesy_store_wide(const nesy_word *from, unsigned first, unsigned count,
                                          int32_t shift, int32_t least, nesy_word *to) {
    uint32_t wide = !NESY_PLAIN;
    for (unsigned i = 0; i < count; i++) {
        nesy_value value = nesy_element(from, first + i);
        if (value.fraction) {
            const int32_t exponent = (int32_t)((uint32_t)value.exponent - (uint32_t)shift);
            value.exponent = exponent < least ? least : exponent;
            wide |= exponent < NESY_LEAST_PLAIN || exponent > -NESY_LEAST_PLAIN;
        }
        NESY_SLOTS(to)[i] = value;
    }
    to[NESY_WIDE] = wide;
    for (unsigned i = 0; !wide && i < count; i++) {
        const nesy_value value = NESY_SLOTS(to)[i];
        const uint32_t scale = (uint32_t)value.exponent << NESY_FLOAT_FRACTION_BITS;
        to[NESY_VALUES + i] = value.fraction ? value.fraction + scale : 0;
    }
}

static inline void nesy_store(const nesy_word *from, unsigned first, unsigned count,
                              nesy_word *to) {
    if (!NESY_PLAIN || from[NESY_WIDE]) {
        nesy_store_wide(from, first, count, 0, INT32_MIN, to);
        return;
    }
    to[NESY_WIDE] = 0;
    nesy_copy(to + NESY_VALUES, from + NESY_VALUES + first, count * sizeof *to);
}

/* Return the first elements, times the power of two that brings the last, which is their total,
 * between 1 and 2. They are copied to `to`, unless they `may_stay` and are near enough. */
static inline nesy_word *nesy_scaled(nesy_word *from, unsigned count, nesy_word *to, int may_stay) {
    if (NESY_PLAIN && !from[NESY_WIDE]) {
        const nesy_word *word = from + NESY_VALUES, *const end = word + count;
        const uint32_t rise = NESY_FLOAT_ONE - (end[-1] & ~NESY_FLOAT_FRACTION);
        if (may_stay && end[-1] - NESY_LEAST_TOTAL < NESY_MOST_TOTAL - NESY_LEAST_TOTAL)
            return from;
        if (rise <= NESY_FLOAT_ONE) {
            to[NESY_WIDE] = 0;
            for (nesy_word *next = to + NESY_VALUES; word != end; word++)
                *next++ = *word ? *word + rise : 0;
            return to;
        }
    }
    const int32_t shift = nesy_element(from, count - 1).exponent;
    nesy_store_wide(from, 0, count, shift, NESY_LEAST_EXPONENT, to);
    return to;
}

/* Put all belief on the first state, in which no atom has held. */
static void nesy_restart(const nesy_chain *chains, nesy_word *state) {
    for (const nesy_chain *chain = chains; chain != chains + NESY_CHAINS; chain++) {
        nesy_word *const belief = state + chain->belief;
        const unsigned count = chain->phases[NESY_FORWARD].inputs[0];
        belief[NESY_PHASE] = 0;
        nesy_set(belief, 0, count, 1);
        nesy_set(belief, 1, count - 1, 0);
    }
}

/* Leave each chain's evidence in the arena. If any is bad, there is none. */
static inline int32_t nesy_observe_all(const nesy_chain *chains, const int8_t *states,
                                       const float *soft, nesy_word *arena) {
    int32_t status = NESY_OK;
    for (const nesy_chain *chain = chains; chain != chains + NESY_CHAINS; chain++) {
        nesy_word *const evidence = arena + chain->own;
        const unsigned count = chain->phases[NESY_FORWARD].inputs[1];
#if NESY_PLAIN
        evidence[NESY_WIDE] = 0;
        if (nesy_observe_plain(chain->leaves, count, states, soft, NESY_FLOATS(evidence)))
            continue;
#endif
        evidence[NESY_WIDE] = 1;
        if (nesy_observe(chain->leaves, count, states, soft, NESY_SLOTS(evidence)) != NESY_OK)
            status = NESY_BAD_STATE;
    }
    for (const nesy_chain *chain = chains; status && chain != chains + NESY_CHAINS; chain++)
        nesy_set(arena + chain->own, 0, chain->phases[NESY_FORWARD].inputs[1], 1);
    return status;
}

/* Take in one step's evidence, and return its entry. After impossible evidence, or after giving up
 * on the rules, the next step starts a sequence. */
static inline const nesy_word *nesy_advance(const nesy_chain *chains, nesy_word *state,
                                            const int8_t *states, const float *soft,
                                            nesy_word *arena, int32_t *restarted) {
    state[NESY_HELD] %= NESY_HELD_MOST;
    nesy_word *const entry = nesy_entry(state, state[NESY_HELD]++);
    nesy_word *const outputs = arena + NESY_AT_OUTPUTS;
    int32_t status = nesy_observe_all(chains, states, soft, arena);
    nesy_value before = NESY_ONE, after = NESY_ONE, afresh = NESY_ONE;
    for (const nesy_chain *chain = chains; chain != chains + NESY_CHAINS; chain++) {
        nesy_word *const belief = state + chain->belief, *const kept = entry + chain->kept;
        const nesy_tape *const phase = nesy_phase_of(chain, belief);
        const uint32_t number = kept[NESY_PHASE] = belief[NESY_PHASE];
        const unsigned results = phase[NESY_FORWARD].output_count - phase[NESY_ANSWER].inputs[1];
        if (NESY_JUDGES) {
            nesy_evaluate(phase + NESY_AFRESH, belief, arena + chain->own, outputs, arena);
            const nesy_value own = nesy_element(outputs, 0);
            afresh = chain == chains ? own : nesy_multiply(afresh, own);
        }
        nesy_evaluate(&phase[NESY_FORWARD], belief, arena + chain->own, outputs, arena);
        const nesy_value last = nesy_element(belief, phase[NESY_FORWARD].inputs[0] - 1u);
        const nesy_value total = nesy_element(outputs, results - 1);
        before = chain == chains ? last : nesy_multiply(before, last);
        after = chain == chains ? total : nesy_multiply(after, total);
        if (chain->message)
            entry[chain->message + NESY_SETTLED] = 0;
        nesy_store(outputs, results, phase[NESY_ANSWER].inputs[1], kept);
        nesy_scaled(outputs, results, belief, 0);
        belief[NESY_PHASE] = number + 1 < chain->phase_count ? number + 1 : chain->loop;
    }
    status = after.fraction ? status : NESY_IMPOSSIBLE;
    const int64_t log_after = nesy_fixed_log(after);
    uint32_t doubt = 0;
    if (NESY_JUDGES && after.fraction && afresh.fraction &&
        (state[NESY_DOUBT] || nesy_greater(afresh, after)))
        doubt = nesy_doubt_after(state[NESY_DOUBT], nesy_fixed_log(afresh) - log_after);
    const uint32_t gave_up = nesy_gives_up(doubt, status, restarted);
    if (gave_up || !after.fraction)
        nesy_restart(chains, state);
    if (NESY_JUDGES)
        state[NESY_DOUBT] = gave_up ? 0 : doubt;
    entry[NESY_ENTRY_STATUS] = (uint32_t)status | (gave_up && after.fraction ? NESY_ENDS : 0);
    entry[NESY_ENTRY_LOG] =
        nesy_bits_of(status == NESY_OK ? nesy_to_float(log_after - nesy_fixed_log(before))
                                       : NESY_MINUS_INFINITY);
    return entry;
}

/* How many later steps bear on the oldest. None does that follows a single state. */
static inline uint32_t nesy_ahead(const nesy_chain *chain, nesy_word *state) {
    uint32_t age = 1, status = nesy_entry(state, 0)[NESY_ENTRY_STATUS];
    for (; age < state[NESY_HELD] && age < NESY_HELD_MOST && !(status & NESY_ENDS); age++) {
        const nesy_word *const entry = nesy_entry(state, age);
        status = entry[NESY_ENTRY_STATUS];
        if (status == NESY_IMPOSSIBLE ||
            nesy_phase_of(chain, entry + chain->kept)[NESY_FORWARD].inputs[0] == 2)
            break;
    }
    return age - 1;
}

/* Return the message for the oldest step. Those that come from a single state can no longer change,
 * so if the chain has room they stay in their entries, marked, and are worked out only once. */
static inline const nesy_word *nesy_message(const nesy_chain *chain, nesy_word *state,
                                            nesy_word *arena) {
    nesy_word *message = nesy_entry(state, 0) + chain->message, *outputs = arena + NESY_AT_OUTPUTS;
    if (chain->message && message[NESY_SETTLED])
        return message;
    uint32_t age = nesy_ahead(chain, state);
    const nesy_word *kept = nesy_entry(state, age) + chain->kept;
    const nesy_tape *phase = nesy_phase_of(chain, kept);
    const int settled = chain->message && !phase[NESY_ANSWER].inputs[0];
    nesy_set(message = arena + NESY_AT_MESSAGE, 0, phase[NESY_ANSWER].inputs[0], 1);
    /* Only in a damaged state can a step on the way have no message. */
    while (age-- && phase[NESY_BACKWARD].output_count) {
        nesy_word *const entry = nesy_entry(state, age);
        nesy_word *const to = settled ? entry + chain->message : message;
        nesy_evaluate(&phase[NESY_BACKWARD], message, kept, outputs, arena);
        message = nesy_scaled(outputs, phase[NESY_BACKWARD].output_count, to, !settled);
        message[NESY_SETTLED] = 1;
        outputs = message == to ? outputs : to;
        phase = nesy_phase_of(chain, kept = entry + chain->kept);
    }
    return message;
}

/* Follow the best path back to the oldest step, and write what holds there to the assignment. */
static inline void nesy_follow(const nesy_chain *chain, nesy_word *state, nesy_word *arena) {
    uint8_t *const reached = (uint8_t *)(arena + NESY_AT_MARKS);
    unsigned target = UINT32_MAX, inputs = 0;
    for (uint32_t age = nesy_ahead(chain, state) + 1; age--;) {
        const nesy_word *const kept = nesy_entry(state, age) + chain->kept;
        const nesy_tape *const phase = nesy_phase_of(chain, kept);
        const unsigned total = phase[NESY_ANSWER].output_count - 1u;
        nesy_evaluate(&phase[NESY_ANSWER], kept, kept, arena + NESY_AT_OUTPUTS, arena);
        nesy_trace(&phase[NESY_ANSWER], target < total ? target : total, arena, reached);
        inputs = phase[NESY_FORWARD].inputs[0];
        for (target = 0; target + 1 < inputs && !reached[1 + target];)
            target++;
    }
    nesy_assign(chain->leaves, chain->phases[NESY_FORWARD].inputs[1], reached + 1 + inputs,
                (int8_t *)(arena + NESY_AT_ASSIGNMENT));
}

/* Take the oldest entry off the ring. If its status is NESY_OK, leave its answers in the arena. */
static inline const nesy_word *nesy_smooth(const nesy_chain *chains, nesy_word *state,
                                           nesy_word *arena) {
    const nesy_word *const entry = nesy_entry(state, 0);
    if (NESY_TRACED)
        nesy_clear(arena + NESY_AT_ASSIGNMENT, NESY_VARIABLE_COUNT);
    for (const nesy_chain *chain = chains; chain != chains + NESY_CHAINS; chain++) {
        if ((entry[NESY_ENTRY_STATUS] & ~NESY_ENDS) != NESY_OK ||
            !chain->phases[NESY_ANSWER].output_count)
            continue;
        const nesy_word *const kept = entry + chain->kept;
        if (NESY_TRACED)
            nesy_follow(chain, state, arena);
        else
            nesy_evaluate(&nesy_phase_of(chain, kept)[NESY_ANSWER],
                          nesy_message(chain, state, arena), kept, arena + chain->own, arena);
    }
    state[NESY_OLDEST] = (state[NESY_OLDEST] + 1) % NESY_HELD_MOST;
    state[NESY_HELD] = (state[NESY_HELD] - 1) % NESY_HELD_MOST;
    return entry;
}

#endif
