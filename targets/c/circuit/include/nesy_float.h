/* Products and sums of probabilities as floats, with or without a floating-point unit.
 *
 * Every operand and result is zero, or positive and normal. Without the unit that makes the integer
 * routines here several times faster than the compiler's, and they round to the same bits.
 */
#ifndef NESY_FLOAT_H
#define NESY_FLOAT_H

#include <stdint.h>

/* A product that is fused with a sum skips a rounding, and would differ from the reference. */
#if defined(__clang__)
#pragma STDC FP_CONTRACT OFF
#elif defined(__GNUC__)
#pragma GCC optimize("fp-contract=off")
#endif

#ifndef NESY_HAS_FPU
#if (defined(__riscv) && !defined(__riscv_flen)) || (defined(__arm__) && !defined(__ARM_FP)) ||    \
    defined(__XTENSA_SOFT_FLOAT__)
#define NESY_HAS_FPU 0
#else
#define NESY_HAS_FPU 1
#endif
#endif

/* NESY_ALIASES is for the types that take turns in one piece of memory. NESY_ONE_COPY is for where
 * a copy at each use would be little faster, and take much of a small chip's RAM. */
#ifdef __GNUC__
#define NESY_ALIASES __attribute__((may_alias))
#define NESY_ONE_COPY __attribute__((noinline, unused))
#else
#define NESY_ALIASES
#define NESY_ONE_COPY inline
#endif

#define NESY_FLOAT_BIAS 127
#define NESY_FLOAT_FRACTION_BITS 23
#define NESY_FLOAT_FRACTION 0x007FFFFFu
#define NESY_FLOAT_ONE 0x3F800000u
#define NESY_FLOAT_INFINITY 0x7F800000u
#define NESY_TOP_BIT 0x80000000u

typedef union {
    float number;
    uint32_t bits;
} nesy_float_word;

static inline float nesy_float_of(uint32_t bits) {
    nesy_float_word word;
    word.bits = bits;
    return word.number;
}

static inline uint32_t nesy_bits_of(float number) {
    nesy_float_word word;
    word.number = number;
    return word.bits;
}

#if NESY_HAS_FPU

static inline float nesy_times(float left, float right) {
    float product = left * right;
    /* Under -ffp-contract=fast clang ignores the pragma, but it cannot see through these. */
#if defined(__clang__) && defined(__SSE__)
    __asm__("" : "+x"(product));
#elif defined(__clang__) && defined(__aarch64__)
    __asm__("" : "+w"(product));
#endif
    return product;
}

static inline float nesy_plus(float left, float right) {
    return left + right;
}

static inline float nesy_nearest(int32_t whole) {
    return (float)whole;
}

#else

/* Round a significand whose top bit is set, to nearest and ties to even. Its lowest bit is set if
 * any below it were. Its leading bit adds 1 to `exponent`, which is biased and in its place. */
static inline float nesy_round_float(uint32_t significand, uint32_t exponent) {
    const uint32_t kept = significand >> 8;
    return nesy_float_of(exponent + kept + ((significand << 24 | (kept & 1)) > NESY_TOP_BIT));
}

static NESY_ONE_COPY float nesy_times(float left, float right) {
    const uint32_t a = nesy_bits_of(left), b = nesy_bits_of(right);
    if (!a || !b)
        return 0;
    const uint64_t product = (uint64_t)(a << 8 | NESY_TOP_BIT) * (b << 8 | NESY_TOP_BIT);
    const uint32_t high = (uint32_t)(product >> 32), lost = (uint32_t)product != 0;
    const uint32_t exponent =
        (a & NESY_FLOAT_INFINITY) + (b & NESY_FLOAT_INFINITY) - NESY_FLOAT_ONE;
    if (high & NESY_TOP_BIT)
        return nesy_round_float(high | lost, exponent);
    return nesy_round_float(high << 1 | lost, exponent - (1u << NESY_FLOAT_FRACTION_BITS));
}

static NESY_ONE_COPY float nesy_plus(float left, float right) {
    const uint32_t a = nesy_bits_of(left), b = nesy_bits_of(right);
    const uint32_t large = a > b ? a : b, small = a > b ? b : a;
    const uint32_t shift =
        (large >> NESY_FLOAT_FRACTION_BITS) - (small >> NESY_FLOAT_FRACTION_BITS);
    if (!small || shift > NESY_FLOAT_FRACTION_BITS + 1)
        return nesy_float_of(large);
    /* Both stand one place lower, to leave room for a carry. */
    const uint32_t term = small << 8 | NESY_TOP_BIT, aligned = term >> (shift + 1);
    const uint32_t sum = ((large << 8 | NESY_TOP_BIT) >> 1) + aligned;
    const uint32_t lost = aligned << (shift + 1) != term, exponent = large & NESY_FLOAT_INFINITY;
    if (sum & NESY_TOP_BIT)
        return nesy_round_float(sum | lost, exponent);
    return nesy_round_float(sum << 1 | lost, exponent - (1u << NESY_FLOAT_FRACTION_BITS));
}

static NESY_ONE_COPY float nesy_nearest(int32_t whole) {
    uint32_t significand = whole < 0 ? 0u - (uint32_t)whole : (uint32_t)whole;
    uint32_t exponent = NESY_FLOAT_BIAS + 30;
    if (!significand)
        return 0;
    for (unsigned step = 16; step; step /= 2) {
        if (!(significand >> (32 - step))) {
            significand <<= step;
            exponent -= step;
        }
    }
    const uint32_t sign = (uint32_t)whole & NESY_TOP_BIT;
    return nesy_round_float(significand, sign | exponent << NESY_FLOAT_FRACTION_BITS);
}

#endif

#endif
