/* Turning a network's outputs into a circuit's evidence. */
#ifndef NESY_WIRING_H
#define NESY_WIRING_H

#include "nesy_types.h"

#if defined(__FAST_MATH__) || (defined(__FINITE_MATH_ONLY__) && __FINITE_MATH_ONLY__)
#error "answers depend on exact rounding, NaN and infinity: compile these with -fno-fast-math"
#endif

#define NESY_POWER_STEPS 256
#define NESY_CHECKSUM_FACTOR 16777619u
#define NESY_LEAST_SOFT_INPUT 3.55271368e-15f /* 2^-48 */

/* A feed's tables are constants, so an unrolled loop over a few classes reads none of them. */
#ifdef __clang__
#define NESY_FEW_CLASSES _Pragma("unroll 16")
#else
#define NESY_FEW_CLASSES
#endif

typedef enum { NESY_INT8, NESY_UINT8, NESY_FLOAT32, NESY_INT32 } nesy_element_type;

/* How to read an output tensor: an element's value is (element - zero_point) * scale. */
typedef struct {
    nesy_element_type type;
    uint32_t size;
    float zero_point, scale;
} nesy_scores;

/* The state of a variable that one element stands for. */
typedef struct {
    uint32_t variable;
    uint32_t first_indicator;
    int8_t state;
} nesy_outcome;

typedef struct {
    const nesy_scores *scores;
    const nesy_outcome *outcomes; /* one for each element */
    const float *powers;          /* if calibrated: each multiple of 1/256 to the feed's weight */
    const float *factors; /* and for each element, the prior's for its not holding and holding */
    float threshold;
    float floor;         /* the least soft evidence */
    uint8_t thresholded; /* otherwise the largest element holds */
    uint8_t categorical; /* the outcomes are the states of one variable, and not Booleans */
    uint8_t exclusive;   /* an outcome's being false carries no soft evidence */
} nesy_feed;

/* The logits behind a feed's softmax, or behind some of its sigmoids. */
typedef struct {
    const float *odds; /* a class's evidence against the best one's, by their logits' distance */
    int32_t furthest, zero_point;
    uint32_t first, size; /* among the feed's elements */
    uint8_t discounted;   /* the best class has p to the weight's power; else all add up to 1 */
} nesy_logits;

static inline void nesy_copy_bytes(void *to, const void *from, size_t bytes) {
#ifdef __GNUC__
    __builtin_memcpy(to, from, bytes);
#else
    for (size_t i = 0; i < bytes; i++)
        ((uint8_t *)to)[i] = ((const uint8_t *)from)[i];
#endif
}

static inline void nesy_fill_bytes(void *to, int value, size_t bytes) {
#ifdef __GNUC__
    __builtin_memset(to, value, bytes);
#else
    for (size_t i = 0; i < bytes; i++)
        ((uint8_t *)to)[i] = (uint8_t)value;
#endif
}

static inline float nesy_score(const nesy_scores *scores, const void *tensor, uint32_t index) {
    const float element = scores->type == NESY_INT8    ? (float)((const int8_t *)tensor)[index]
                          : scores->type == NESY_UINT8 ? (float)((const uint8_t *)tensor)[index]
                          : scores->type == NESY_INT32 ? (float)((const int32_t *)tensor)[index]
                                                       : ((const float *)tensor)[index];
    return (element - scores->zero_point) * scores->scale;
}

/* The first of the largest elements. */
static inline uint32_t nesy_best_score(const nesy_scores *scores, const void *tensor) {
    uint32_t best = 0;
    float highest = nesy_score(scores, tensor, 0);
    for (uint32_t i = 1; i < scores->size; i++) {
        const float score = nesy_score(scores, tensor, i);
        if (score > highest) {
            highest = score;
            best = i;
        }
    }
    return best;
}

static inline void nesy_feed_hard(const nesy_feed *feed, const void *tensor, int8_t *states) {
    const uint32_t best = feed->thresholded ? 0 : nesy_best_score(feed->scores, tensor);
    if (feed->categorical) {
        states[feed->outcomes[best].variable] = feed->outcomes[best].state;
        return;
    }
    for (uint32_t i = 0; i < feed->scores->size; i++) {
        const nesy_outcome *outcome = &feed->outcomes[i];
        const int holds =
            feed->thresholded ? nesy_score(feed->scores, tensor, i) >= feed->threshold : i == best;
        states[outcome->variable] = (int8_t)(holds ? outcome->state : 1 - outcome->state);
    }
}

static inline void nesy_feed_soft(const nesy_feed *feed, const void *tensor, float *soft) {
    for (uint32_t i = 0; i < feed->scores->size; i++) {
        const nesy_outcome *outcome = &feed->outcomes[i];
        /* Volatile, so that no compiler fuses this product with the subtraction below. */
        volatile float score = nesy_score(feed->scores, tensor, i);
        const float p = score < feed->floor ? feed->floor : score > 1.0f ? 1.0f : score;
        soft[outcome->first_indicator + (uint32_t)outcome->state] = p;
        if (!feed->exclusive)
            soft[outcome->first_indicator + 1 - (uint32_t)outcome->state] =
                1.0f - p < feed->floor ? feed->floor : 1.0f - p;
    }
}

/* The position in `powers` of an element's not holding. That of its holding is the rest. */
static inline int32_t nesy_steps_against(const nesy_feed *feed, const void *tensor, uint32_t i) {
    volatile float score = nesy_score(feed->scores, tensor, i);
    const float p = score < feed->floor ? feed->floor : score > 1.0f ? 1.0f : score;
    /* The product is exact, so it may be fused. */
    return (int32_t)((1.0f - p) * NESY_POWER_STEPS + 0.5f);
}

/* Give the evidence for an element's holding, or for its not holding. */
static inline void nesy_give(const nesy_feed *feed, uint32_t i, int holds, float evidence,
                             float *soft) {
    const nesy_outcome *outcome = &feed->outcomes[i];
    soft[outcome->first_indicator + (uint32_t)(holds ? outcome->state : 1 - outcome->state)] =
        feed->factors ? evidence * feed->factors[2 * i + (uint32_t)holds] : evidence;
}

/* As nesy_feed_soft, for a feed with a weight or a prior. */
static inline void nesy_feed_calibrated(const nesy_feed *feed, const void *tensor, float *soft) {
    for (uint32_t i = 0; i < feed->scores->size; i++) {
        const int32_t against = nesy_steps_against(feed, tensor, i);
        nesy_give(feed, i, 1, feed->powers[NESY_POWER_STEPS - against], soft);
        if (!feed->exclusive)
            nesy_give(feed, i, 0, feed->powers[against], soft);
    }
}

/* Never 0. It is stored with logits, which count only while the output is still theirs. */
static inline uint32_t nesy_checksum(const void *tensor, size_t bytes) {
    uint32_t sum = 0;
    for (const uint8_t *byte = (const uint8_t *)tensor; bytes--;)
        sum = (sum + *byte++) * NESY_CHECKSUM_FACTOR;
    return sum | 0x80000000u;
}

static inline float nesy_odds(const nesy_logits *own, int32_t distance) {
    return own->odds[distance < own->furthest ? distance : own->furthest];
}

static inline void nesy_feed_softmax(const nesy_feed *feed, const nesy_logits *own,
                                     const int8_t *logits, const void *tensor, float *soft) {
    uint32_t best = 0;
    int32_t highest = logits[0];
    NESY_FEW_CLASSES
    for (uint32_t i = 1; i < own->size; i++)
        if (logits[i] > highest)
            highest = logits[best = i];
    float scale = 0.0f;
    if (own->discounted) {
        scale = feed->powers[NESY_POWER_STEPS - nesy_steps_against(feed, tensor, best)];
    } else {
        for (uint32_t i = 0; i < own->size; i++)
            scale += nesy_odds(own, highest - logits[i]);
        scale = 1.0f / scale;
    }
    NESY_FEW_CLASSES
    for (uint32_t i = 0; i < own->size; i++)
        nesy_give(feed, i, 1, nesy_odds(own, highest - logits[i]) * scale, soft);
}

/* A sigmoid is a softmax of its logit and 0. */
static inline void nesy_feed_sigmoids(const nesy_feed *feed, const nesy_logits *own,
                                      const int8_t *logits, const void *tensor, float *soft) {
    for (uint32_t i = own->first; i < own->first + own->size; i++) {
        const int32_t logit = *logits++ - own->zero_point;
        const float odds = nesy_odds(own, logit > 0 ? logit : -logit);
        float best;
        if (own->discounted) {
            const int32_t against = nesy_steps_against(feed, tensor, i);
            best = feed->powers[logit > 0 ? NESY_POWER_STEPS - against : against];
        } else {
            best = 1.0f / (1.0f + odds);
        }
        nesy_give(feed, i, 1, logit > 0 ? best : odds * best, soft);
        if (!feed->exclusive)
            nesy_give(feed, i, 0, logit > 0 ? odds * best : best, soft);
    }
}

/* What is no probability becomes a state that does not exist, which a query refuses. */
static inline void nesy_soft_input(const nesy_outcome *outcome, float p, int8_t *states,
                                   float *soft) {
    if (!(p >= 0.0f && p <= 1.0f)) {
        states[outcome->variable] = (int8_t)(p == (float)NESY_MISSING ? NESY_MISSING : 2);
    } else if (soft) {
        soft[outcome->first_indicator + (uint32_t)outcome->state] = p >= NESY_LEAST_SOFT_INPUT ? p
                                                                    : p > 0.0f
                                                                        ? NESY_LEAST_SOFT_INPUT
                                                                        : 0.0f;
        soft[outcome->first_indicator + 1 - (uint32_t)outcome->state] = 1.0f - p;
    }
}

/* 1 if the evidence is at least as likely as the threshold, 0 if not, -1 with no answer. */
static inline int32_t nesy_consistent(int32_t status, float log_probability, float threshold) {
    return status == NESY_OK ? log_probability >= threshold : status == NESY_IMPOSSIBLE ? 0 : -1;
}

static inline int nesy_first_fault(int so_far, int status) {
    return so_far == NESY_OK ? status : so_far;
}

static inline void nesy_report_step(const nesy_hooks *hooks, unsigned step, const void *output,
                                    size_t bytes) {
    if (hooks && hooks->step_done)
        hooks->step_done(hooks->context, step, output, bytes);
}

#endif
