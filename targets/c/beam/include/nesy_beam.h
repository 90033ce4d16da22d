/* A sequence of steps, for rules that keep only their likeliest states.
 *
 * The state is a header, then a ring with an entry for each step that the lag holds back and one
 * more. An entry is a header, then each part's kept states. All zeros start a sequence, and no
 * content leads outside these bounds.
 */
#ifndef NESY_BEAM_H
#define NESY_BEAM_H

#include "nesy_beam_search.h"
#include "nesy_restart.h"

#define NESY_BEAM_HEADER 4
enum { NESY_BEAM_NEWEST, NESY_BEAM_HELD, NESY_BEAM_RUNNING, NESY_BEAM_DOUBT };
enum { NESY_BEAM_STATUS, NESY_BEAM_LOG, NESY_BEAM_DROPPED, NESY_BEAM_GAVE_UP };

static const nesy_cell nesy_first_state[NESY_BEAM_MAX_WORDS] = {{0}};

/* An outcome: whether a field of a part's state has a value is to equal `holds`. */
typedef struct {
    uint16_t part, mask, value;
    uint8_t word, shift, holds;
    uint16_t first, last; /* the outcomes that it is scaled to sum to 1 with, if there are any */
} nesy_sought;

static inline uint32_t nesy_part_cells(const nesy_beam *beam) {
    return beam->keep * (1u + beam->words + (beam->lag ? beam->keep : 0u));
}

/* The entry of the step that came `age` steps before the newest, for an age of at most the lag. */
static inline nesy_cell *nesy_beam_entry(const nesy_beam *beam, nesy_cell *state, uint32_t age) {
    const uint32_t newest = state[NESY_BEAM_NEWEST].bits;
    const uint32_t at = newest < age ? newest + beam->lag + 1 - age : newest - age;
    const uint32_t cells = NESY_BEAM_HEADER + beam->part_count * nesy_part_cells(beam);
    return state + NESY_BEAM_HEADER + (at <= beam->lag ? at : 0) * cells;
}

static inline uint32_t nesy_share(float part, float whole) {
    return nesy_divide(nesy_split_float(nesy_bits_of(part)),
                       nesy_invert(nesy_split_float(nesy_bits_of(whole))));
}

static inline int64_t nesy_fixed_log(float value) {
    return nesy_log_of_power(nesy_split_float(nesy_bits_of(value)), 1);
}

static inline void nesy_begin_search(const nesy_beam *beam, nesy_search *search, nesy_cell *arena) {
    const uint32_t room = NESY_BEAM_SPARE * beam->keep, key = NESY_LISTED_STATE + beam->words;
    search->opened = arena;
    search->ahead = search->opened + beam->most_switches + 1;
    search->values = search->ahead + beam->most_switches + 1;
    search->paths.cells = search->values + beam->move_count;
    search->paths.stride = key + 1;
    search->listed.cells = search->paths.cells + room * search->paths.stride;
    search->listed.stride = key + (beam->lag ? beam->keep : 0u);
    search->paths.count = search->listed.count = 0;
    search->paths.lightest = search->listed.lightest = NULL;
    search->paths.room = search->listed.room = room;
    search->paths.words = search->listed.words = beam->words;
    search->total = search->lost = nesy_float_of(0);
}

static inline int nesy_is_kept(uint32_t weight) {
    return weight >= NESY_BEAM_LEAST_KEPT && weight < NESY_BEAM_POWER(1);
}

/* After a part's search: add the log of how much likelier its evidence would be at a first step.
 * Both are taken relative to what a step with no evidence would leave, so that what constraints
 * remove does not count against the rules. Returns 0 if no doubt can remain. */
static int nesy_add_odds(const nesy_beam *beam, nesy_search *search, uint32_t part,
                         const nesy_cell *last, float before, uint32_t doubt, int64_t *odds) {
    const nesy_switch *const switches = beam->switches + beam->parts[part];
    const uint32_t end = (uint32_t)(beam->parts[part + 1] - beam->parts[part]);
    nesy_weigh(beam, search, switches, end, nesy_first_state);
    if (search->ahead[0].bits < NESY_BEAM_NEGLIGIBLE)
        return 0;
    *odds += nesy_fixed_log(search->ahead[0].number) - nesy_fixed_log(search->total);
    search->states = NULL;
    nesy_weigh(beam, search, switches, end, nesy_first_state);
    *odds -= nesy_fixed_log(search->ahead[0].number);
    /* No step adds weight, so most are settled without a second pass over the kept states. */
    if (beam->part_count == 1 && !nesy_doubt_after(doubt, *odds + nesy_fixed_log(before)))
        return 0;
    float left = nesy_float_of(0);
    for (uint32_t source = 0; source < beam->keep && nesy_is_kept(last[source].bits); source++) {
        nesy_weigh(beam, search, switches, end, last + beam->keep + source * beam->words);
        left = nesy_plus(left, nesy_beam_times(search->ahead[0].number, last[source].number));
    }
    *odds += nesy_fixed_log(left);
    return 1;
}

/* Take in a step's evidence, and return its entry. `restarted` is as for a filter. */
static const nesy_cell *nesy_beam_advance(const nesy_beam *beam, nesy_cell *state,
                                          const int8_t *states, const float *soft, nesy_cell *arena,
                                          int32_t *restarted) {
    const uint32_t keep = beam->keep, running = state[NESY_BEAM_RUNNING].bits;
    const nesy_cell *last = nesy_beam_entry(beam, state, 0) + NESY_BEAM_HEADER;
    const uint32_t newest = state[NESY_BEAM_NEWEST].bits, held = state[NESY_BEAM_HELD].bits;
    state[NESY_BEAM_NEWEST].bits = newest < beam->lag ? newest + 1 : 0;
    state[NESY_BEAM_HELD].bits = (held < beam->lag ? held : beam->lag) + 1;
    nesy_cell *const entry = nesy_beam_entry(beam, state, 0), *next = entry + NESY_BEAM_HEADER;

    int32_t status = NESY_OK;
    for (uint32_t i = 0; i < beam->variables; i++)
        if (states[i] < NESY_MISSING || states[i] > 1)
            status = NESY_BAD_STATE;
    nesy_search search;
    search.soft = soft;
    uint32_t doubt = state[NESY_BEAM_DOUBT].bits;
    int doubts = beam->restarts && running;
    int64_t log = 0, odds = 0;
    float dropped = nesy_float_of(0);
    for (uint32_t part = 0; part < beam->part_count; part++) {
        const uint32_t end = (uint32_t)(beam->parts[part + 1] - beam->parts[part]);
        float before = nesy_float_of(0);
        nesy_begin_search(beam, &search, arena);
        search.states = status == NESY_OK ? states : NULL;
        for (uint32_t source = 0; source < (running ? keep : 1); source++) {
            const uint32_t weight = running ? last[source].bits : NESY_FLOAT_ONE;
            if (!nesy_is_kept(weight))
                break;
            before = nesy_plus(before, nesy_float_of(weight));
            nesy_weigh(beam, &search, beam->switches + beam->parts[part], end,
                       running ? last + keep + source * beam->words : nesy_first_state);
            nesy_follow(beam, &search, end, source, nesy_float_of(weight));
        }
        doubts = doubts && nesy_add_odds(beam, &search, part, last, before, doubt, &odds);
        nesy_keep_heaviest(beam, &search, next);
        if (!search.listed.count || !nesy_bits_of(search.total)) {
            status = NESY_IMPOSSIBLE;
            break;
        }
        log += nesy_fixed_log(search.total) - nesy_fixed_log(before);
        dropped = nesy_plus(dropped, nesy_float_of(nesy_share(search.lost, search.total)));
        last += nesy_part_cells(beam);
        next += nesy_part_cells(beam);
    }
    doubt = doubts && status != NESY_IMPOSSIBLE ? nesy_doubt_after(doubt, odds) : 0;
    const uint32_t gave_up = nesy_gives_up(doubt, status, restarted);
    state[NESY_BEAM_RUNNING].bits = status != NESY_IMPOSSIBLE && !gave_up;
    state[NESY_BEAM_DOUBT].bits = gave_up ? 0 : doubt;
    entry[NESY_BEAM_GAVE_UP].bits = gave_up;
    entry[NESY_BEAM_STATUS].bits = (uint32_t)status;
    entry[NESY_BEAM_LOG].bits =
        status == NESY_OK ? nesy_bits_of(nesy_to_float(log)) : NESY_TOP_BIT | NESY_FLOAT_INFINITY;
    entry[NESY_BEAM_DROPPED].bits = status == NESY_OK ? nesy_at_most_one(dropped) : 0;
    return entry;
}

/* Return the weights of a part's states at the step of this age, given the steps up to another. */
static inline const nesy_cell *nesy_look_back(const nesy_beam *beam, nesy_cell *state,
                                              uint32_t offset, uint32_t age, uint32_t from,
                                              nesy_cell *scratch) {
    const uint32_t keep = beam->keep;
    nesy_cell *message = scratch, *earlier = scratch + keep;
    for (uint32_t i = 0; i < keep; i++)
        message[i].bits = NESY_FLOAT_ONE;
    for (; from < age; from++) {
        const nesy_cell *gains =
            nesy_beam_entry(beam, state, from) + offset + keep * (1u + beam->words);
        for (uint32_t i = 0; i < keep; i++) {
            float sum = nesy_float_of(0);
            for (uint32_t j = 0; j < keep; j++)
                if (gains[j * keep + i].bits)
                    sum = nesy_plus(sum,
                                    nesy_beam_times(gains[j * keep + i].number, message[j].number));
            earlier[i].number = sum;
        }
        nesy_cell *const swapped = message;
        message = earlier, earlier = swapped;
    }
    const nesy_cell *weights = nesy_beam_entry(beam, state, age) + offset;
    for (uint32_t i = 0; i < keep; i++)
        message[i].number = nesy_beam_times(weights[i].number, message[i].number);
    return message;
}

/* Let go of the oldest step that is held, and return its entry. If its status is NESY_OK, the
 * arena starts with the probability of each outcome. */
static const nesy_cell *nesy_beam_answer(const nesy_beam *beam, const nesy_sought *sought,
                                         uint32_t count, nesy_cell *state, nesy_cell *arena) {
    const uint32_t held = state[NESY_BEAM_HELD].bits, keep = beam->keep;
    const uint32_t age = held <= beam->lag ? held - 1 : beam->lag;
    const nesy_cell *entry = nesy_beam_entry(beam, state, age);
    state[NESY_BEAM_HELD].bits = age;
    if (entry[NESY_BEAM_STATUS].bits != NESY_OK)
        return entry;
    uint32_t from = age;
    while (from && !nesy_beam_entry(beam, state, from)[NESY_BEAM_GAVE_UP].bits &&
           nesy_beam_entry(beam, state, from - 1)->bits != NESY_IMPOSSIBLE)
        from--;
    nesy_cell *const shares = arena + count;
    for (uint32_t part = 0; part < beam->part_count; part++) {
        const uint32_t offset = NESY_BEAM_HEADER + part * nesy_part_cells(beam);
        const nesy_cell *weights = nesy_look_back(beam, state, offset, age, from, shares + count);
        float total = nesy_float_of(0);
        for (uint32_t i = 0; i < keep; i++)
            total = nesy_plus(total, weights[i].number);
        for (uint32_t at = 0; at < count; at++) {
            const nesy_sought own = sought[at];
            if (own.part != part)
                continue;
            const nesy_cell *words = entry + offset + keep + own.word;
            float sum = nesy_float_of(0);
            for (uint32_t i = 0; i < keep; i++, words += beam->words)
                if (((words->bits >> own.shift & own.mask) == own.value) == own.holds)
                    sum = nesy_plus(sum, weights[i].number);
            shares[at].bits = nesy_share(sum, total);
        }
    }
    float total = nesy_float_of(0);
    for (uint32_t at = 0; at < count; at++) {
        const uint32_t first = sought[at].first, last = sought[at].last;
        for (uint32_t i = first; at == first && i < last; i++)
            total = i == first ? shares[i].number : nesy_plus(total, shares[i].number);
        arena[at].bits = first < last ? nesy_share(shares[at].number, total) : shares[at].bits;
    }
    return entry;
}

#endif
