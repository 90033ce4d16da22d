/* A sliding window. Each sample is normalised and quantised once, into a ring of bytes. */
#ifndef NESY_SLIDING_H
#define NESY_SLIDING_H

#include <stdint.h>

typedef struct {
    uint32_t channels, bytes;
    /* [channel]: an origin, then a gain. (x - origin) * gain counts steps up from -128, and is a
     * form that no compiler can fuse into one rounding. */
    const float *rescaling;
} nesy_sliding;

/* `oldest` is where in the ring the next sample goes. A NaN is stored as the least value.
 * A damaged state may hold any position, so each is checked before it is used. */
static inline void nesy_sliding_take(const nesy_sliding *p, uint32_t *oldest, int8_t *ring,
                                     const float *samples, uint32_t count) {
    uint32_t at = *oldest;
    while (count--) {
        at = at <= p->bytes - p->channels ? at : 0;
        for (const float *r = p->rescaling; r < p->rescaling + 2 * p->channels; r += 2) {
            const float centred = *samples++ - r[0], steps = centred * r[1];
            ring[at++] = (int8_t)(steps >= 255.0f ? 127
                                  : steps > 0.0f  ? (int32_t)steps - 128
                                                  : -128);
        }
    }
    *oldest = at;
}

static inline void nesy_sliding_read(const nesy_sliding *p, uint32_t oldest, const int8_t *ring,
                                     int8_t *tensor) {
    oldest = oldest < p->bytes ? oldest : 0;
    for (uint32_t i = oldest; i < p->bytes; i++)
        *tensor++ = ring[i];
    for (uint32_t i = 0; i < oldest; i++)
        *tensor++ = ring[i];
}

#endif
