/* One step of rules that keep only their likeliest states.
 *
 * From each kept state, a pass over the step's graph gives the exact weight of all that can follow.
 * That bounds what each path can still gain, so the heaviest next states are listed, and the rest
 * is counted as lost. Floats are zero or positive and normal, and so compare as their bits do.
 */
#ifndef NESY_BEAM_SEARCH_H
#define NESY_BEAM_SEARCH_H

#include "nesy_float.h"
#include "nesy_types.h"

#define NESY_BEAM_POWER(exponent) ((uint32_t)(NESY_FLOAT_BIAS + (exponent)) << 23)
#define NESY_BEAM_NEGLIGIBLE NESY_BEAM_POWER(-100)
#define NESY_BEAM_LEAST_KEPT NESY_BEAM_POWER(-60) /* of the heaviest state's weight */
#define NESY_BEAM_LEAST_OFFER NESY_BEAM_POWER(-4) /* of the lightest state in a full list */
#define NESY_BEAM_SPARE 2                         /* so many times `keep` states are listed */
#define NESY_BEAM_MAX_WORDS 16
#define NESY_BEAM_CLOSED UINT32_MAX

typedef union NESY_ALIASES {
    float number;
    uint32_t bits;
} nesy_cell;

/* A node. A field of the last state picks a case, which is a run of moves. */
typedef struct {
    uint16_t first_case, mask;
    uint8_t word, shift;
} nesy_switch;

typedef struct {
    float weight;
    uint16_t child;           /* a later node; one past the part's last is the end */
    uint16_t first_indicator; /* its evidence runs up to the next move's */
} nesy_move;

typedef struct {
    const nesy_switch *switches;
    const uint16_t *parts; /* the first switch of each independent part, then their number */
    const uint16_t *cases; /* the first move of each case, then their number */
    const nesy_move *moves;
    const uint32_t *sets; /* for each move, `words` of the next state */
    const uint16_t *indicators;
    uint16_t part_count, keep, words, lag;
    uint16_t most_switches, move_count, variables;
    uint16_t restarts; /* whether it gives up on rules that the evidence keeps contradicting */
} nesy_beam;

/* An entry is a mass, a node, the next state's words so far, and then some gains. */
enum { NESY_LISTED_MASS, NESY_LISTED_NODE, NESY_LISTED_STATE };
typedef struct {
    nesy_cell *cells;
    nesy_cell *lightest; /* the first such entry, or null if that is not known */
    uint32_t count, room, words, stride;
} nesy_list;

/* In the arena, in this order, and then the two lists. */
typedef struct {
    nesy_cell *opened; /* for each node: its case, or NESY_BEAM_CLOSED */
    nesy_cell *ahead;  /* for each node and the end: the weight of all paths from it */
    nesy_cell *values; /* for each move: its weight times its evidence */
    nesy_list paths, listed;
    const int8_t *states; /* null at a step with no evidence */
    const float *soft;
    float total, lost;
} nesy_search;

static inline float nesy_beam_times(float left, float right) {
#if !NESY_HAS_FPU
    if ((nesy_bits_of(left) >> 23) + (nesy_bits_of(right) >> 23) < NESY_FLOAT_BIAS + 3)
        return nesy_float_of(0);
#endif
    const uint32_t product = nesy_bits_of(nesy_times(left, right));
    return nesy_float_of(product < NESY_BEAM_NEGLIGIBLE ? 0 : product);
}

/* Return the bits of the mass up to which offers are not worth a search of the list. */
static inline uint32_t nesy_least_offer(nesy_list *list) {
    if (list->count < list->room)
        return 0;
    if (!list->lightest) {
        nesy_cell *lightest = list->cells, *const end = list->cells + list->count * list->stride;
        for (nesy_cell *entry = list->cells; entry < end; entry += list->stride)
            if (entry->bits < lightest->bits)
                lightest = entry;
        list->lightest = lightest;
    }
    return nesy_bits_of(
        nesy_beam_times(list->lightest->number, nesy_float_of(NESY_BEAM_LEAST_OFFER)));
}

/* Add to an equal entry, or take the lightest one's place. Returns the mass that this loses. */
static float nesy_offer(nesy_list *list, uint32_t node, const uint32_t *state, float mass,
                        uint32_t source, float gain) {
    const uint32_t stride = list->stride, words = list->words, first = state[0];
    const uint32_t gains = NESY_LISTED_STATE + words;
    nesy_cell *entry = list->cells, *const end = entry + list->count * stride;
    float lost = nesy_float_of(0);
    if (nesy_bits_of(mass) <= nesy_least_offer(list))
        return mass;
    for (; entry < end; entry += stride) {
        if (entry[NESY_LISTED_STATE].bits != first || entry[NESY_LISTED_NODE].bits != node)
            continue;
        uint32_t same = 1;
        while (same < words && entry[NESY_LISTED_STATE + same].bits == state[same])
            same++;
        if (same == words)
            break;
    }
    if (entry == end) {
        if (list->count < list->room)
            list->count++;
        else if ((entry = list->lightest)->bits >= nesy_bits_of(mass))
            return mass;
        else
            lost = entry->number;
        for (uint32_t i = gains; i < stride; i++)
            entry[i].bits = 0;
        for (uint32_t i = 0; i < words; i++)
            entry[NESY_LISTED_STATE + i].bits = state[i];
        entry[NESY_LISTED_NODE].bits = node;
        entry[NESY_LISTED_MASS].bits = 0;
    }
    entry->number = nesy_plus(entry->number, mass);
    if (entry == list->lightest)
        list->lightest = NULL;
    if (gains + source < stride)
        entry[gains + source].number = nesy_plus(entry[gains + source].number, gain);
    return lost;
}

/* Remove the path at the earliest node, which nothing can join any more. Returns its node. */
static inline uint32_t nesy_take_earliest(nesy_list *paths, uint32_t *state, float *gain) {
    nesy_cell *taken = paths->cells, *const last = taken + --paths->count * paths->stride;
    for (nesy_cell *entry = taken; entry <= last; entry += paths->stride)
        if (entry[NESY_LISTED_NODE].bits < taken[NESY_LISTED_NODE].bits)
            taken = entry;
    paths->lightest = NULL;
    const uint32_t node = taken[NESY_LISTED_NODE].bits;
    for (uint32_t i = 0; i < paths->words; i++)
        state[i] = taken[NESY_LISTED_STATE + i].bits;
    *gain = taken[NESY_LISTED_STATE + paths->words].number;
    for (uint32_t i = 0; i < paths->stride; i++)
        taken[i].bits = last[i].bits;
    return node;
}

static inline float nesy_move_value(const nesy_beam *beam, const nesy_search *search,
                                    const nesy_move *move) {
    float value = move->weight;
    for (uint32_t i = move->first_indicator; search->states && i < move[1].first_indicator; i++) {
        const uint32_t indicator = beam->indicators[i];
        if (search->states[indicator / 2] == (int8_t)(1 - indicator % 2))
            return nesy_float_of(0);
        if (search->soft)
            value = nesy_beam_times(value, search->soft[indicator]);
    }
    return value;
}

/* Value the moves that a state opens, and sum them from the end back to each node. */
static void nesy_weigh(const nesy_beam *beam, nesy_search *search, const nesy_switch *switches,
                       uint32_t end, const nesy_cell *state) {
    nesy_cell *const opened = search->opened, *const ahead = search->ahead;
    for (uint32_t node = 0; node < end; node++)
        opened[node].bits = node ? NESY_BEAM_CLOSED : 0;
    for (uint32_t node = 0; node < end; node++) {
        if (opened[node].bits == NESY_BEAM_CLOSED)
            continue;
        const nesy_switch *own = switches + node;
        const uint32_t chosen = own->first_case + (state[own->word].bits >> own->shift & own->mask);
        opened[node].bits = chosen;
        for (uint32_t at = beam->cases[chosen]; at < beam->cases[chosen + 1]; at++) {
            search->values[at].number = nesy_move_value(beam, search, beam->moves + at);
            if (search->values[at].bits)
                opened[beam->moves[at].child].bits = 0;
        }
    }
    ahead[end].bits = NESY_FLOAT_ONE;
    for (uint32_t node = end; node--;) {
        if (opened[node].bits == NESY_BEAM_CLOSED)
            continue;
        const uint16_t *moves = beam->cases + opened[node].bits;
        float sum = nesy_float_of(0);
        for (uint32_t at = moves[0]; at < moves[1]; at++)
            if (search->values[at].bits)
                sum = nesy_plus(sum, nesy_beam_times(search->values[at].number,
                                                     ahead[beam->moves[at].child].number));
        ahead[node].number = sum;
    }
}

/* List the next states of the kept state at `source`, as far as they may matter. */
static void nesy_follow(const nesy_beam *beam, nesy_search *search, uint32_t end, uint32_t source,
                        float weight) {
    const uint32_t words = beam->words;
    const float one = nesy_float_of(NESY_FLOAT_ONE);
    uint32_t begun[NESY_BEAM_MAX_WORDS], state[NESY_BEAM_MAX_WORDS];
    search->total = nesy_plus(search->total, nesy_beam_times(search->ahead[0].number, weight));
    const uint32_t least = nesy_least_offer(&search->listed);
    begun[0] = state[0] = 0;
    for (uint32_t i = 1; i < words; i++)
        begun[i] = 0;
    (void)nesy_offer(&search->paths, 0, begun, one, 0, one);
    while (search->paths.count) {
        float so_far;
        const uint32_t from = nesy_take_earliest(&search->paths, begun, &so_far);
        const uint16_t *moves = beam->cases + search->opened[from].bits;
        for (uint32_t first = moves[0]; first < moves[1]; first++) {
            float gain = nesy_beam_times(so_far, search->values[first].number);
            if (!nesy_bits_of(gain))
                continue;
            uint32_t node = beam->moves[first].child;
            float mass = nesy_beam_times(nesy_beam_times(gain, search->ahead[node].number), weight);
            if (nesy_bits_of(mass) > least) {
                for (uint32_t i = 0; i < words; i++)
                    state[i] = begun[i] | beam->sets[first * words + i];
                while (node != end) {
                    const uint16_t *only = beam->cases + search->opened[node].bits;
                    if (only[1] - only[0] != 1)
                        break;
                    gain = nesy_beam_times(gain, search->values[*only].number);
                    for (uint32_t i = 0; i < words; i++)
                        state[i] |= beam->sets[*only * words + i];
                    node = beam->moves[*only].child;
                }
                mass = node == end ? nesy_offer(&search->listed, node, state, mass, source, gain)
                                   : nesy_offer(&search->paths, node, state, mass, 0, gain);
            }
            search->lost = nesy_plus(search->lost, mass);
        }
    }
}

/* Move the heaviest listed states to a part's place in the state, scaled by a power of two.
 * That holds `keep` weights, of which the unused are 0, then the states, and with a lag the gain
 * from each state of the last step to each of these. */
static void nesy_keep_heaviest(const nesy_beam *beam, nesy_search *search, nesy_cell *part) {
    const nesy_list *list = &search->listed;
    const uint32_t keep = beam->keep, words = beam->words, gains = beam->lag ? keep : 0;
    nesy_cell *const end = list->cells + list->count * list->stride;
    float scale = nesy_float_of(0);
    for (uint32_t i = 0; i < keep * (1 + words + gains); i++)
        part[i].bits = 0;
    for (uint32_t place = 0; place < keep && place < list->count; place++) {
        nesy_cell *best = list->cells;
        for (nesy_cell *entry = best; entry < end; entry += list->stride)
            if (entry->bits > best->bits)
                best = entry;
        if (!place)
            scale = nesy_float_of((2 * NESY_FLOAT_BIAS - (best->bits >> 23)) << 23);
        const float weight = nesy_times(best->number, scale);
        if (nesy_bits_of(weight) < NESY_BEAM_LEAST_KEPT)
            break;
        part[place].number = weight;
        for (uint32_t i = 0; i < words; i++)
            part[keep + place * words + i].bits = best[NESY_LISTED_STATE + i].bits;
        for (uint32_t i = 0; i < gains; i++)
            part[keep * (1 + words + place) + i].number =
                nesy_times(best[NESY_LISTED_STATE + words + i].number, scale);
        best->bits = 0;
    }
    for (const nesy_cell *entry = list->cells; entry < end; entry += list->stride)
        search->lost = nesy_plus(search->lost, entry->number);
}

#endif
