/* Damages a `nesy_state` in many ways, and goes on using it. The sanitizers judge.
 * With SAMPLE defined as the type of a front end's values, samples are pushed too. */
#include <stdlib.h>
#include <string.h>

#include "nesy.h"

#define WORDS (sizeof(nesy_state) / sizeof(uint32_t))

/* Each on the heap and no larger than promised, so that any step outside is seen. */
static nesy_state *state;
static nesy_input *in;
static nesy_output *out;
static void *arena;

static uint32_t draw(void) {
    static uint32_t x = 1;
    x ^= x << 13;
    x ^= x >> 17;
    return x ^= x << 5;
}

/* Values near a bound, of an index, a count, two int16 or a float. */
static uint32_t awkward(void) {
    static const uint32_t edges[] = {0,          0x7fffffff, 0x80000000, 0xffffffff, 0x7fff7fff,
                                     0x80018001, 0x7f800000, 0x3f800000, 0x00800000, 0x10000};
    const uint32_t edge = edges[draw() % (sizeof edges / sizeof *edges)];
    return draw() % 2 ? draw() >> draw() % 32 : draw() % 2 ? edge : edge + draw() % 5 - 2;
}

static void use(void) {
    switch (draw() % 4) {
#ifdef SAMPLE
    case 0:
    case 1: {
        const size_t count = 1 + draw() % NESY_NET_WINDOW;
        SAMPLE *samples = calloc(count * NESY_NET_WIDTH, sizeof *samples);
        samples[0] = 100;
        const size_t taken = nesy_push_net(state, samples, count);
        /* An application pushes until all is taken, so one of the two must make progress. */
        if (nesy_step_pushed(state, out, arena, NULL) == NESY_BAD_ARGUMENT && taken != count)
            exit(2);
        free(samples);
        break;
    }
#endif
    case 2:
        /* An application flushes until nothing is pending. */
        for (unsigned flushed = 0; nesy_flush(state, out, arena) != NESY_PENDING; flushed++)
            if (flushed > NESY_LAG)
                exit(3);
        break;
    default:
        nesy_step(state, in, out, arena);
    }
}

int main(void) {
    state = malloc(sizeof *state);
    in = calloc(1, sizeof *in);
    out = malloc(sizeof *out);
    arena = malloc(NESY_STEP_ARENA_BYTES);
#ifdef OVERLAPS
    in->front_ends.net.overlaps = 1;
#endif
    for (unsigned trial = 0; trial < 4000; trial++) {
        uint32_t *words = (uint32_t *)(void *)state;
        const uint32_t same = awkward();
        nesy_reset(state);
        for (unsigned uses = draw() % 3; uses; uses--)
            use();
        for (size_t i = 0; i < WORDS; i++) {
            /* Positions come first in a stage's state, so a few of the first words are hit most. */
            const int hit = draw() % (i < 8 ? 4 : WORDS) == 0;
            const uint32_t kinds[] = {draw(), awkward(), same, hit ? awkward() : words[i]};
            words[i] = kinds[trial % 6 < 3 ? trial % 6 : 3];
        }
        for (unsigned uses = 0; uses < 3; uses++)
            use();
    }
    free(state), free(in), free(out), free(arena);
    return 0;
}
