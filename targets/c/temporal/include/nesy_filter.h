/* Exact filtering, and smoothing with a fixed lag, by the forward-backward algorithm.
 *
 * The state is words: a header, each chain's belief, and a ring with an entry for each step whose
 * posteriors are held back. An entry is a status, a log-probability, and what each chain kept.
 */
#ifndef NESY_FILTER_H
#define NESY_FILTER_H

#include "nesy_tape.h"
#include "nesy_types.h"

enum { NESY_OLDEST, NESY_HELD };            /* the header: the ring's first entry, and how many */
enum { NESY_ENTRY_STATUS, NESY_ENTRY_LOG }; /* the start of an entry */

/* A piece of evidence that a chain reads: that a variable is in a state. */
typedef struct {
    uint16_t variable;
    uint16_t state;
} nesy_leaf;

/* An independent part of the rules. `belief`, `kept` and `answer` are offsets, in words, in the
 * state, in an entry and in the arena. */
typedef struct {
    nesy_tape forward, backward, answers;
    const nesy_leaf *leaves;
    uint32_t belief, kept, answer;
} nesy_chain;

/* A probability, as two positions among the `size` results of a chain, at its offset in the arena.
 */
typedef struct {
    uint32_t answers, size, part, whole;
} nesy_quotient;

/* Every variable is a Boolean. The arena holds a vector, each chain's answers, and a tape's slots.
 */
typedef struct {
    const nesy_chain *chains;
    uint32_t chain_count, variables, lag;
    uint32_t ring, entry_words, scratch; /* in words */
} nesy_filter;

static inline nesy_word *nesy_entry(const nesy_filter *filter, nesy_word *state, uint32_t age) {
    const uint32_t position = (state[NESY_OLDEST].bits + age) % (filter->lag + 1);
    return state + filter->ring + position * filter->entry_words;
}

/* Put all belief on the first state, in which no atom has held. The last value is the total. */
static void nesy_restart(const nesy_filter *filter, nesy_word *state) {
    for (const nesy_chain *chain = filter->chains; chain != filter->chains + filter->chain_count;
         chain++) {
        nesy_word *belief = state + chain->belief;
        for (unsigned i = 0; i < chain->forward.results; i++)
            belief[i].bits = 0;
        belief[1].bits = belief[chain->forward.results].bits = NESY_FLOAT_ONE;
    }
}

static inline int32_t nesy_judge(const nesy_filter *filter, const int8_t *states) {
    for (uint32_t variable = 0; variable < filter->variables; variable++)
        if ((uint8_t)(states[variable] + 1) > 2)
            return NESY_BAD_STATE;
    return NESY_OK;
}

/* Soft evidence is from 0 to 1, and never so small that it is not a plain float. */
static inline void nesy_observe(const nesy_chain *chain, const int8_t *states, const float *soft,
                                int32_t status, nesy_word *vector) {
    const nesy_leaf *leaf = chain->leaves, *const end = leaf + chain->forward.inputs[1];
    vector++->bits = 0;
    for (; leaf != end; leaf++, vector++) {
        if (status != NESY_OK)
            vector->bits = NESY_FLOAT_ONE;
        else if (states[leaf->variable] == 1 - leaf->state)
            vector->bits = 0;
        else if (soft)
            vector->number = soft[2 * leaf->variable + leaf->state];
        else
            vector->bits = NESY_FLOAT_ONE;
    }
}

/* Take in one step's evidence, and return its entry. Bad evidence counts as none. After impossible
 * evidence, the next step starts a sequence. */
static inline const nesy_word *nesy_advance(const nesy_filter *filter, nesy_word *state,
                                            const int8_t *states, const float *soft, int32_t status,
                                            nesy_word *arena) {
    nesy_word *const entry = nesy_entry(filter, state, state[NESY_HELD].bits++);
    nesy_value before = NESY_ONE, after = NESY_ONE;
    status = status == NESY_OK ? nesy_judge(filter, states) : status;
    for (uint32_t index = 0; index < filter->chain_count && after.fraction; index++) {
        const nesy_chain *chain = &filter->chains[index];
        const unsigned count = chain->forward.results;
        nesy_word *const belief = state + chain->belief;
        nesy_observe(chain, states, soft, status, arena);
        before = nesy_multiply(before, nesy_element(belief, count, count - 1));
        const int32_t shift = nesy_evaluate(&chain->forward, belief, arena, belief,
                                            entry + chain->kept, arena + filter->scratch);
        after = nesy_multiply(after, nesy_element(belief, count, count - 1));
        after.exponent += after.fraction ? shift : 0;
    }
    if (!after.fraction) {
        status = NESY_IMPOSSIBLE;
        nesy_restart(filter, state);
    }
    entry[NESY_ENTRY_STATUS].bits = (uint32_t)status;
    entry[NESY_ENTRY_LOG].bits = NESY_TOP_BIT | NESY_FLOAT_INFINITY;
    if (status == NESY_OK)
        entry[NESY_ENTRY_LOG].number =
            nesy_to_float(nesy_fixed_log(after) - nesy_fixed_log(before));
    return entry;
}

/* Take the oldest entry off the ring. If its status is NESY_OK, leave its answers in the arena. */
static inline const nesy_word *nesy_smooth(const nesy_filter *filter, nesy_word *state,
                                           nesy_word *arena) {
    const nesy_word *const entry = nesy_entry(filter, state, 0);
    uint32_t ahead = 0;
    while (ahead < filter->lag && ahead + 1 < state[NESY_HELD].bits &&
           nesy_entry(filter, state, ahead + 1)[NESY_ENTRY_STATUS].bits != NESY_IMPOSSIBLE)
        ahead++;
    for (uint32_t index = 0; index < filter->chain_count; index++) {
        const nesy_chain *chain = &filter->chains[index];
        if (entry[NESY_ENTRY_STATUS].bits != NESY_OK || !chain->answers.results)
            continue;
        arena[0].bits = 0;
        for (unsigned i = 1; i <= chain->backward.results; i++)
            arena[i].bits = NESY_FLOAT_ONE;
        for (uint32_t age = chain->backward.results ? ahead : 0; age; age--)
            nesy_evaluate(&chain->backward, arena, nesy_entry(filter, state, age) + chain->kept,
                          arena, arena, arena + filter->scratch);
        nesy_evaluate(&chain->answers, arena, entry + chain->kept, arena + chain->answer,
                      arena + chain->answer, arena + filter->scratch);
    }
    state[NESY_OLDEST].bits =
        state[NESY_OLDEST].bits < filter->lag ? state[NESY_OLDEST].bits + 1 : 0;
    state[NESY_HELD].bits--;
    return entry;
}

static inline nesy_parts nesy_answer_parts(const nesy_word *answers, unsigned size, unsigned at) {
    nesy_parts parts = nesy_split_float(answers[1 + at].bits);
    if (answers[0].bits)
        parts.exponent += (int32_t)answers[1 + size + at].bits;
    return parts;
}

/* Fill a posterior from the answers in the arena, and return its most probable outcome. */
static inline int32_t nesy_posterior(const nesy_quotient *quotient, int32_t count,
                                     const nesy_word *arena, float *probabilities) {
    int32_t best = 0;
    uint32_t highest = 0;
    for (int32_t outcome = 0; outcome < count; outcome++, quotient++) {
        const nesy_word *answers = arena + quotient->answers;
        const float probability =
            nesy_probability(nesy_answer_parts(answers, quotient->size, quotient->part),
                             nesy_answer_parts(answers, quotient->size, quotient->whole));
        probabilities[outcome] = probability;
        if (nesy_bits_of(probability) > highest) {
            highest = nesy_bits_of(probability);
            best = outcome;
        }
    }
    return best;
}

#endif
