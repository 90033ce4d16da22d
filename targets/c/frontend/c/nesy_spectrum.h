/* Log-mel spectra and MFCCs of 16-bit sound, a frame at a time.
 *
 * A frame is transformed as soon as its last sample comes, and kept in a ring for every window that
 * holds it. The ring holds finished features, unless the sound is divided by the window's peak:
 * that is known only at a step, so the ring then holds each band's level. */
#ifndef NESY_SPECTRUM_H
#define NESY_SPECTRUM_H

#include <stddef.h>

#include "nesy_fft.h"

#define NESY_FULL_SCALE_BITS 15
#define NESY_LEVEL_BITS 10    /* the fraction of a level, which is a base-2 logarithm */
#define NESY_SILENT INT16_MIN /* the level of a band that holds nothing */
#define NESY_DCT_INPUT_SHIFT 9

typedef struct {
    uint32_t frame, frame_hop, frames, bands, features;
    uint32_t blocks;    /* stretches of frame_hop samples in a window; 0 if no peak is needed */
    uint32_t points;    /* half the FFT's length */
    uint32_t first_bin; /* the first above the lowest band's lower edge */
    int32_t log_floor;
    const int32_t *hann, *cosines, *log_table, *sum_table;
    const int32_t *dct; /* [feature][band], or null for log-mel */
    const uint32_t *directions;
    const uint32_t *rising;   /* for each bin from the first, the upper band's share, in Q32 */
    const uint16_t *ends;     /* how many of those bins lie below each edge but the lowest */
    const uint16_t *reversal; /* where each point goes */
    const int64_t *rescaling; /* [feature]: a gain, then an offset, in Q32 */
} nesy_spectrum;

typedef struct {
    uint32_t filled;  /* the samples in `sound` */
    uint32_t row;     /* in the ring: the oldest frame, which the next one replaces */
    uint32_t block;   /* in `peaks`: the newest */
    uint32_t awaited; /* the samples that this block still lacks */
} nesy_spectrum_position;

typedef struct {
    nesy_spectrum_position *at;
    nesy_complex *points; /* holds nothing from one frame to the next */
    int16_t *sound, *levels, *peaks;
    int8_t *features;
} nesy_spectrum_memory;

/* A damaged state may hold any position. One that is out of bounds starts again. */
static inline nesy_spectrum_position *nesy_checked_position(const nesy_spectrum *p,
                                                            nesy_spectrum_position *at) {
    if (at->filled >= p->frame || at->row >= p->frames || (at->block && at->block >= p->blocks))
        at->filled = at->row = at->block = at->awaited = 0;
    return at;
}

/* Scale a frame up to fill 32 bits, taper it, and return the shift. */
static inline int32_t nesy_load_frame(const nesy_spectrum *p, const int16_t *sound,
                                      nesy_complex *points) {
    uint32_t bits = 0, point = 0;
    for (uint32_t i = 0; i < p->frame; i++)
        bits |= (uint32_t)(sound[i] ^ (sound[i] >> 15));
    const int32_t shift = 31 - nesy_bit_length(bits);
#define NESY_TAPERED(i) nesy_high((int32_t)((uint32_t)sound[i] << shift), p->hann[i])
    for (; point < p->frame / 2; point++) {
        const nesy_complex pair = {NESY_TAPERED(2 * point), NESY_TAPERED(2 * point + 1)};
        points[p->reversal[point]] = pair;
    }
    for (; point < p->points; point++) {
        const nesy_complex last = {2 * point < p->frame ? NESY_TAPERED(p->frame - 1) : 0, 0};
        points[p->reversal[point]] = last;
    }
#undef NESY_TAPERED
    return shift;
}

static inline void nesy_band_levels(const nesy_spectrum *p, const int16_t *sound,
                                    nesy_complex *points, int16_t *levels) {
    const int32_t scale = nesy_bit_length(p->points) + 2 - nesy_load_frame(p, sound, points);
    nesy_fft(points, p->points, p->cosines);
    uint32_t bin = 0, upper = 0;
    for (uint32_t edge = 0; edge <= p->bands; edge++) {
        uint32_t lower = upper;
        for (upper = 0; bin < p->ends[edge]; bin++) {
            const nesy_complex value =
                nesy_real_bin(points, p->points, p->cosines, p->first_bin + bin);
            const uint32_t magnitude = nesy_magnitude(value, p->directions);
            const uint32_t rising = nesy_high_unsigned(magnitude, p->rising[bin]);
            upper += rising;
            lower += magnitude - rising;
        }
        if (edge && lower) {
            const int32_t logarithm = nesy_log2(lower, p->log_table) + scale * (1 << NESY_LOG_BITS);
            levels[edge - 1] = (int16_t)(logarithm >> (NESY_LOG_BITS - NESY_LEVEL_BITS));
        } else if (edge) {
            levels[edge - 1] = NESY_SILENT;
        }
    }
}

/* From one frame's levels to its row of the network's input. `work` holds a word for each band. */
static inline void nesy_finish_frame(const nesy_spectrum *p, const int16_t *levels,
                                     int32_t log_peak, int32_t *work, int8_t *row) {
    for (uint32_t band = 0; band < p->bands; band++) {
        const int32_t relative = levels[band] * (1 << (NESY_LOG_BITS - NESY_LEVEL_BITS)) - log_peak;
        const int32_t logarithm = levels[band] == NESY_SILENT
                                      ? p->log_floor
                                      : nesy_log_sum(relative, p->log_floor, p->sum_table);
        work[band] = p->dct ? logarithm * (1 << NESY_DCT_INPUT_SHIFT) : logarithm;
    }
    for (uint32_t feature = 0; feature < p->features; feature++) {
        int32_t value = p->dct ? 0 : work[feature];
        for (uint32_t band = 0; p->dct && band < p->bands; band++)
            value += nesy_high(work[band], p->dct[feature * p->bands + band]);
        const int64_t *rescaling = p->rescaling + 2 * feature;
        value = (int32_t)((value * rescaling[0] + rescaling[1]) >> 32);
        row[feature] = (int8_t)(value < -128 ? -128 : value > 127 ? 127 : value);
    }
}

static inline void nesy_track_peaks(const nesy_spectrum *p, nesy_spectrum_position *at,
                                    int16_t *peaks, const int16_t *samples, uint32_t count) {
    while (count) {
        if (!at->awaited) {
            at->awaited = p->frame_hop;
            at->block = at->block + 1 < p->blocks ? at->block + 1 : 0;
            peaks[at->block] = 1;
        }
        const uint32_t some = count < at->awaited ? count : at->awaited;
        int32_t peak = peaks[at->block];
        for (uint32_t i = 0; i < some; i++)
            peak = samples[i] > peak ? samples[i] : peak;
        peaks[at->block] = (int16_t)peak;
        at->awaited -= some;
        samples += some;
        count -= some;
    }
}

static inline void nesy_spectrum_take(const nesy_spectrum *p, const nesy_spectrum_memory *m,
                                      int32_t *work, const int16_t *samples, uint32_t count) {
    nesy_spectrum_position *at = nesy_checked_position(p, m->at);
    if (p->blocks)
        nesy_track_peaks(p, at, m->peaks, samples, count);
    while (count) {
        const uint32_t some = count < p->frame - at->filled ? count : p->frame - at->filled;
        int16_t *free_space = m->sound + at->filled;
        for (uint32_t i = 0; i < some; i++)
            free_space[i] = samples[i];
        at->filled += some;
        samples += some;
        count -= some;
        if (at->filled < p->frame)
            break;
        nesy_band_levels(p, m->sound, m->points, m->levels + (p->blocks ? at->row * p->bands : 0));
        if (!p->blocks) {
            nesy_finish_frame(p, m->levels, NESY_FULL_SCALE_BITS << NESY_LOG_BITS, work,
                              m->features + at->row * p->features);
        }
        at->row = at->row + 1 < p->frames ? at->row + 1 : 0;
        at->filled = p->frame - p->frame_hop;
        for (uint32_t i = 0; i < p->frame - p->frame_hop; i++)
            m->sound[i] = m->sound[i + p->frame_hop];
    }
}

static inline void nesy_spectrum_read(const nesy_spectrum *p, const nesy_spectrum_memory *m,
                                      int32_t *work, int8_t *tensor) {
    int32_t peak = 1;
    for (uint32_t block = 0; block < p->blocks; block++)
        peak = m->peaks[block] > peak ? m->peaks[block] : peak;
    const int32_t log_peak = nesy_log2((uint32_t)peak, p->log_table);
    for (uint32_t i = 0, row = nesy_checked_position(p, m->at)->row; i < p->frames;
         i++, tensor += p->features) {
        if (p->blocks) {
            nesy_finish_frame(p, m->levels + row * p->bands, log_peak, work, tensor);
        } else {
            for (uint32_t feature = 0; feature < p->features; feature++)
                tensor[feature] = m->features[row * p->features + feature];
        }
        row = row + 1 < p->frames ? row + 1 : 0;
    }
}

#endif
