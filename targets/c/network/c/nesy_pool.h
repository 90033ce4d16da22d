/* Average and max pooling. Every window has a tap inside the input. */
#ifndef NESY_POOL_H
#define NESY_POOL_H

#include "nesy_window.h"

typedef struct {
    nesy_window window;
    int32_t channels;
    nesy_clamp clamp;
} nesy_pool_layer;

/* Pools one channel of the `height` by `width` pixels that start at `corner`. */
static inline int32_t nesy_pooled(const int8_t *corner, int32_t height, int32_t width, int32_t down,
                                  int32_t across, int average) {
    int32_t result = average ? 0 : INT8_MIN;
    for (int32_t i = 0; i < height; i++) {
        const int8_t *row = corner + i * down;
        for (int32_t j = 0; j < width * across; j += across) {
            result = average ? result + row[j] : nesy_max(result, row[j]);
        }
    }
    if (average) {
        const int32_t count = height * width;
        return (result > 0 ? result + count / 2 : result - count / 2) / count;
    }
    return result;
}

NESY_KERNEL void nesy_pool(const nesy_pool_layer *layer, int average, const int8_t *input,
                           int8_t *output) {
    const nesy_window *w = &layer->window;
    const nesy_clamp clamp = layer->clamp;
    const int32_t channels = layer->channels, down = w->input_width * channels;
    for (int32_t y = 0; y < w->batches * w->output_height; y++) {
        const nesy_taps rows = nesy_row_taps(w, y);
        for (int32_t x = 0; x < w->output_width; x++) {
            const nesy_taps columns = nesy_column_taps(w, x);
            const int32_t height = rows.end - rows.first, width = columns.end - columns.first;
            const int8_t *corner =
                input + nesy_pixel(w, rows, rows.first, columns, columns.first) * channels;
            /* The choice is made here, so that neither inner loop has to. */
            for (int32_t c = 0; c < channels; c++) {
                *output++ = nesy_clamped(
                    average ? nesy_pooled(corner + c, height, width, down, channels, 1)
                            : nesy_pooled(corner + c, height, width, down, channels, 0),
                    clamp);
            }
        }
    }
}

#endif
