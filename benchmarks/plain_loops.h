/* The baseline: each weighted layer as the nested loops of its definition, with nothing tuned. */
#ifndef PLAIN_LOOPS_H
#define PLAIN_LOOPS_H

#include "nesy_window.h"

/* Weights are [output channel][row][column][depth]. Filter f reads `depth` input channels from
 * f / filters_per_group * depth, which covers depthwise and fully connected layers too. */
typedef struct {
    nesy_window window;
    int32_t input_channels, output_channels, depth, filters_per_group, input_zero_point;
    const int8_t *weights;
    nesy_requantization requantization;
} plain_layer;

NESY_KERNEL void plain_conv(const plain_layer *layer, const int8_t *input, int8_t *output) {
    const nesy_window w = layer->window;
    const int32_t depth = layer->depth, zero_point = layer->input_zero_point;
    for (int32_t y = 0; y < w.output_height; y++) {
        for (int32_t x = 0; x < w.output_width; x++) {
            for (int32_t f = 0; f < layer->output_channels; f++) {
                const int32_t first = f / layer->filters_per_group * depth;
                int32_t sum = 0;
                for (int32_t i = 0; i < w.kernel_height; i++) {
                    for (int32_t j = 0; j < w.kernel_width; j++) {
                        const int32_t row = y * w.stride_height - w.pad_top + i * w.dilation_height;
                        const int32_t column =
                            x * w.stride_width - w.pad_left + j * w.dilation_width;
                        if (row < 0 || row >= w.input_height || column < 0 ||
                            column >= w.input_width) {
                            continue;
                        }
                        const int32_t at = (row * w.input_width + column) * layer->input_channels;
                        const int32_t tap = (f * w.kernel_height + i) * w.kernel_width + j;
                        for (int32_t c = 0; c < depth; c++) {
                            sum += (input[at + first + c] - zero_point) *
                                   layer->weights[tap * depth + c];
                        }
                    }
                }
                *output++ = nesy_requantized(&layer->requantization, f, (uint32_t)sum);
            }
        }
    }
}

#endif
