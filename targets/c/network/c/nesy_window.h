/* A window that slides over [batch][row][column][channel]. Taps outside the input are left out. */
#ifndef NESY_WINDOW_H
#define NESY_WINDOW_H

#include "nesy_fixed_point.h"

typedef struct {
    int32_t batches, input_height, input_width, output_height, output_width;
    int32_t kernel_height, kernel_width, stride_height, stride_width;
    int32_t dilation_height, dilation_width, pad_top, pad_left;
} nesy_window;

/* Taps `first` to `end - 1` are inside the input. Tap t is at `origin + t * dilation`. */
typedef struct {
    int32_t origin, first, end;
} nesy_taps;

static inline nesy_taps nesy_inside(int32_t origin, int32_t taps, int32_t dilation, int32_t size) {
    nesy_taps inside = {origin, 0, taps};
    while (inside.first < taps && origin + inside.first * dilation < 0) {
        inside.first++;
    }
    while (inside.end > inside.first && origin + (inside.end - 1) * dilation >= size) {
        inside.end--;
    }
    return inside;
}

/* `row` counts through all the batches' output rows, and the origin through their input rows. */
static inline nesy_taps nesy_row_taps(const nesy_window *w, int32_t row) {
    const int32_t top = row % w->output_height * w->stride_height - w->pad_top;
    nesy_taps rows = nesy_inside(top, w->kernel_height, w->dilation_height, w->input_height);
    rows.origin += row / w->output_height * w->input_height;
    return rows;
}

static inline nesy_taps nesy_column_taps(const nesy_window *w, int32_t column) {
    const int32_t left = column * w->stride_width - w->pad_left;
    return nesy_inside(left, w->kernel_width, w->dilation_width, w->input_width);
}

/* The index of the pixel under tap (i, j), which must be inside. */
static inline int32_t nesy_pixel(const nesy_window *w, nesy_taps rows, int32_t i, nesy_taps columns,
                                 int32_t j) {
    return (rows.origin + i * w->dilation_height) * w->input_width + columns.origin +
           j * w->dilation_width;
}

#endif
