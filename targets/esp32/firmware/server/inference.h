/* The model's buffers, and the ways to run it. */
#ifndef INFERENCE_H
#define INFERENCE_H

#include <stdint.h>

#include "model_config.h"

extern MODEL(input) model_input;
extern MODEL(output) model_output;

typedef struct {
    uint64_t network, circuit;
} inference_cost;

/* Run once, on every core that there is, and measure nothing. */
void infer(void);
/* Run `repeats` times, and return the total cost. */
inference_cost infer_measured(uint32_t repeats);
/* Run once, and add each step's cost and checksum to the frame that is being sent. */
void infer_profiled(void);
/* Return 0, or the number of the built-in vector that failed. It overwrites the input. */
uint32_t infer_self_test(void);

#endif
