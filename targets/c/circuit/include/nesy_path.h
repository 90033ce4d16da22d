/* The active path: under complete evidence one term of each sum counts, and only it is visited.
 *
 * The walk follows links. A link that names a variable leads to step `target + state`, which has
 * a weight and the next link. It does not recurse: what waits is in the arena, and how much can
 * wait was worked out with the tables.
 */
#ifndef NESY_PATH_H
#define NESY_PATH_H

#include "nesy_answer.h"

/* The other things that a link can do. */
enum {
    NESY_DONE = NESY_VARIABLE_COUNT, /* this factor is finished; take up one that waits */
    NESY_FORK,                       /* follow both links of fork `target` */
    NESY_STEP,                       /* take step `target` */
    NESY_TRY,                        /* take the steps of trial `target` until one succeeds */
    NESY_FAIL,                       /* this term is zero */
    NESY_ACCEPT,                     /* the step being tried has succeeded */
    NESY_FINISH
};

typedef struct {
    nesy_index action;
    nesy_index target;
} nesy_link;

typedef struct {
    nesy_link link;
    nesy_weight weight;
} nesy_step;

typedef struct {
    nesy_link first, second;
} nesy_fork;

/* The terms of a sum that no test of a variable separates. */
typedef struct {
    nesy_index first_step;
    nesy_index count;
} nesy_trial;

typedef struct {
    const nesy_link *start;
    const nesy_step *steps;
    const nesy_fork *forks;
    const nesy_trial *trials;
} nesy_paths;

/* What to go back to if the step being tried fails. */
typedef struct {
    nesy_value product;
    const nesy_link *trial;
    const nesy_link **top;
} nesy_attempt;

typedef struct {
    const nesy_link *waiting[NESY_WAITING + 1];
#if NESY_TRIALS
    nesy_attempt attempts[NESY_NESTING];
    /* A step that failed once is never tried again, so backtracking stays polynomial. */
    nesy_index failures[NESY_TRIALS];
#endif
} nesy_walk_state;

static inline const nesy_link *nesy_take(const nesy_step *step, nesy_value *product) {
    *product = nesy_multiply(*product, nesy_load(step->weight));
    return &step->link;
}

/* Return the product of the weights on the path: zero if there is none, or an input is wrong.
 * Every path tests every variable, so inputs need no check of their own. */
static inline nesy_value nesy_walk(nesy_paths paths, const int8_t *states, nesy_walk_state *walk) {
    static const nesy_link finish = {NESY_FINISH, 0};
    const nesy_link *link = paths.start, **top = walk->waiting;
    nesy_value product = NESY_ONE;
    *top = &finish;
#if NESY_TRIALS
    static const nesy_link accept = {NESY_ACCEPT, 0};
    nesy_attempt *attempt = walk->attempts;
    nesy_clear(walk->failures, sizeof walk->failures);
#endif
    for (;;) {
        unsigned action;
        while ((action = link->action) < NESY_VARIABLE_COUNT) {
            const unsigned state = (uint8_t)states[action];
            if (state >= NESY_STATE_COUNT(action))
                return NESY_ZERO;
            link = nesy_take(&paths.steps[link->target + state], &product);
        }
        /* Nearly every other link is one of these two, and a jump table would cost them more. */
        if (action <= NESY_FORK) {
            if (action == NESY_DONE) {
                link = *top--;
            } else {
                const nesy_fork *const fork = &paths.forks[link->target];
                link = &fork->first;
                *++top = &fork->second;
            }
            continue;
        }
        const unsigned target = link->target;
        if (action == NESY_STEP) {
            link = nesy_take(&paths.steps[target], &product);
        } else if (action == NESY_FINISH) {
            return product;
#if NESY_TRIALS
        } else if (action == NESY_ACCEPT) {
            attempt--;
            link = *top--;
        } else if (action == NESY_TRY && walk->failures[target] < paths.trials[target].count) {
            const size_t step = (size_t)paths.trials[target].first_step + walk->failures[target];
            *attempt++ = (nesy_attempt){product, link, top};
            *++top = &accept;
            link = nesy_take(&paths.steps[step], &product);
        } else if (attempt != walk->attempts) {
            attempt--;
            product = attempt->product;
            link = attempt->trial;
            top = attempt->top;
            walk->failures[link->target]++;
#endif
        } else {
            return NESY_ZERO;
        }
    }
}

#endif
