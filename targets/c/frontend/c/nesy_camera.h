/* Cropping and shrinking a frame as its rows come. Each pixel of the result is a box's mean. */
#ifndef NESY_CAMERA_H
#define NESY_CAMERA_H

#include <stdint.h>

typedef struct {
    uint32_t row_bytes, columns, rows, channels;
    uint32_t coloured;             /* pixels are RGB565, and not one byte of grey */
    uint32_t high_byte;            /* which byte of such a pixel holds the red */
    const uint16_t *across, *down; /* the edges of the boxes, in the frame */
    const int8_t *levels;          /* [channel][brightness]: what the network is given */
} nesy_camera;

typedef struct {
    uint32_t line, row; /* the next of the frame, and of the picture */
} nesy_camera_position;

static inline void nesy_add_line(const nesy_camera *p, const uint8_t *line, uint32_t *sums) {
    uint32_t x = p->across[0];
    for (uint32_t column = 0; column < p->columns; column++, sums += p->channels) {
        uint32_t reds = 0, greens = 0, blues = 0, greys = 0;
        for (const uint32_t end = p->across[column + 1]; x < end; x++) {
            if (!p->coloured) {
                greys += line[x];
                continue;
            }
            const uint32_t high = line[2 * x + p->high_byte], low = line[2 * x + 1 - p->high_byte];
            const uint32_t red = (high & 0xF8) | high >> 5;
            const uint32_t green = (high & 7) << 5 | low >> 5 << 2 | (high & 7) >> 1;
            const uint32_t blue = (low & 31) << 3 | (low & 31) >> 2;
            reds += red;
            greens += green;
            blues += blue;
            greys += (77 * red + 150 * green + 29 * blue + 128) >> 8; /* ITU-R BT.601 */
        }
        if (p->channels == 1) {
            sums[0] += greys;
        } else {
            sums[0] += reds;
            sums[1] += greens;
            sums[2] += blues;
        }
    }
}

/* `sums` holds the boxes of one row of the picture, and is all zero between two such rows.
 * Whatever a damaged state holds in it or in `at`, every index stays within its table. */
static inline void nesy_camera_take(const nesy_camera *p, nesy_camera_position *at, uint32_t *sums,
                                    int8_t *picture, const uint8_t *lines, uint32_t count) {
    for (; count--; lines += p->row_bytes) {
        const uint32_t line = at->line++;
        if (line < p->down[0] || at->row >= p->rows)
            continue;
        nesy_add_line(p, lines, sums);
        if (line + 1 < p->down[at->row + 1])
            continue;
        const uint32_t height = (uint32_t)(p->down[at->row + 1] - p->down[at->row]);
        int8_t *pixel = picture + at->row++ * p->columns * p->channels;
        uint32_t *sum = sums;
        for (uint32_t column = 0; column < p->columns; column++) {
            const uint32_t area = height * (uint32_t)(p->across[column + 1] - p->across[column]);
            for (uint32_t channel = 0; channel < p->channels; channel++) {
                *pixel++ = p->levels[256 * channel + (uint8_t)((*sum + area / 2) / area)];
                *sum++ = 0;
            }
        }
    }
}

static inline void nesy_camera_read(const nesy_camera *p, nesy_camera_position *at,
                                    const int8_t *picture, int8_t *tensor) {
    for (uint32_t i = 0; i < p->rows * p->columns * p->channels; i++)
        tensor[i] = picture[i];
    at->line = at->row = 0;
}

#endif
