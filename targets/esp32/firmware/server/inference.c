#include "inference.h"

#include "frames.h"
#include "meter.h"
#include "platform.h"

MODEL_BUFFER MODEL(input) model_input;
MODEL_BUFFER MODEL(output) model_output;
MODEL_BUFFER static _Alignas(NESY_ARENA_ALIGNMENT) uint8_t arena[MODEL_ARENA_BYTES];

static void add_step(void *context, unsigned step, const void *output, size_t bytes) {
    uint32_t spent = meter_stop();
    inference_cost *cost = context;
    (void)output, (void)bytes;
    if ((int)step < MODEL_NETWORK_STEPS)
        cost->network += spent;
    else
        cost->circuit += spent;
    meter_clock();
    meter_start();
}

static void send_step(void *context, unsigned step, const void *output, size_t bytes) {
    uint32_t spent = meter_stop();
    (void)context, (void)step;
    frame_word(spent);
    frame_word(crc32_of(0, output, bytes));
    meter_clock();
    meter_start();
}

static nesy_hooks real_cores(void) {
    return (nesy_hooks){.parallel = platform.cores == 2 ? platform_parallel : NULL};
}

/* No emulator has a counter for each core, so there the shares are counted in turn. */
static void run_metered(void (*step_done)(void *, unsigned, const void *, size_t), void *context) {
    bool in_turn = MODEL_CORES == 2 && platform.machine != MACHINE_SILICON;
    nesy_hooks hooks = {in_turn ? meter_in_turn : real_cores().parallel, step_done, context};
    meter_start();
    MODEL(run_with)(&model_input, &model_output, arena, &hooks);
}

void infer(void) {
    nesy_hooks hooks = real_cores();
    MODEL(run_with)(&model_input, &model_output, arena, &hooks);
    meter_clock();
}

inference_cost infer_measured(uint32_t repeats) {
    inference_cost cost = {0, 0};
    while (repeats--)
        run_metered(add_step, &cost);
    if (platform.cores == 2 && platform.machine != MACHINE_SILICON) {
        /* The answer must come from the two cores, and not be left over from counting. */
        __builtin_memset(arena, 0, sizeof arena);
        infer();
    }
    return cost;
}

void infer_profiled(void) {
    run_metered(send_step, NULL);
}

uint32_t infer_self_test(void) {
    nesy_hooks hooks = real_cores();
    return (uint32_t)MODEL(self_test)(&model_input, &model_output, arena, &hooks);
}
