/* Two models, `one` and `two`, whose states have one size. Each check that fails is printed. */
#include <stdio.h>
#include <string.h>

#include "one.h"
#include "two.h"

#define CHECK(condition) (void)((condition) || printf("line %d: %s\n", __LINE__, #condition))

static _Alignas(NESY_ARENA_ALIGNMENT) uint8_t arena[ONE_STEP_ARENA_BYTES];
static one_state awake, slept, fresh, copy;
static two_state other;
static one_input in;
static one_output expected, out;

static int is_refused_and_reset(one_state *state) {
    return one_resume(state) == NESY_BAD_STATE && !memcmp(state, &fresh, sizeof fresh);
}

int main(void) {
    one_reset(&awake), one_reset(&fresh), two_reset(&other);
    CHECK(is_refused_and_reset(&slept)); /* all zeros, as after power-on */
    CHECK(is_refused_and_reset(&slept)); /* reset, and never sealed */
    for (int step = 0; step < 6; step++) {
        in.inputs[ONE_INPUT_DRIP] = step < 4;
        one_step(&awake, &in, &expected, arena);
        one_step(&slept, &in, &out, arena);
        CHECK(!memcmp(&out, &expected, sizeof out));
        copy = slept;
        CHECK(is_refused_and_reset(&copy)); /* stepped since it was sealed */
        one_seal(&slept);
        CHECK(one_resume(&slept) == NESY_OK);
    }
    for (size_t bit = 0; bit < 8 * sizeof slept; bit++) {
        copy = slept;
        ((uint8_t *)&copy)[bit / 8] ^= (uint8_t)(1 << bit % 8);
        CHECK(is_refused_and_reset(&copy));
    }
    CHECK(sizeof other == sizeof copy);
    two_seal(&other);
    memcpy(&copy, &other, sizeof copy);
    CHECK(is_refused_and_reset(&copy));
    CHECK(one_resume(NULL) == NESY_BAD_ARGUMENT);
    puts(ONE_MODEL_ID);
    return 0;
}
