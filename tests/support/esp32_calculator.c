/* Takes the server's place. Reads an operation and two 64-bit operands, and writes the result and
 * the instructions that it took. */
#include "meter.h"
#include "platform.h"

typedef union {
    uint64_t u;
    int64_t i;
    double d;
    float f;
    uint8_t bytes[8];
} value;

static double weights[64], values[64];
static uint8_t memory[64];

__attribute__((noinline)) static double dot(void) {
    double sum = 0;
#pragma nounroll
    for (int i = 0; i < 64; i++)
        sum += weights[i] * values[i];
    return sum;
}

/* Deep enough that, under the windowed ABI, the product's register holds an older frame's value. */
__attribute__((noinline)) static uint32_t nested(uint32_t a, uint32_t b, uint32_t depth) {
    if (!depth) {
        uint32_t high;
        __asm__ volatile("muluh a11, %1, %2\n mov %0, a11" : "=r"(high) : "r"(a), "r"(b) : "a11");
        return high;
    }
    volatile uint32_t inner = nested(a, b, depth - 1);
    return inner + a + depth;
}

static uint64_t move_bytes(int operation, value a) {
    for (unsigned i = 0; i < sizeof memory; i++)
        ((volatile uint8_t *)memory)[i] = (uint8_t)i;
    if (operation == 'm')
        __builtin_memmove(memory + a.bytes[0], memory + a.bytes[1], a.bytes[2]);
    else
        __builtin_memset(memory + a.bytes[0], a.bytes[1], a.bytes[2]);
    uint64_t hash = 0;
    for (unsigned i = 0; i < sizeof memory; i++)
        hash = hash * 257 + memory[i];
    return hash;
}

__attribute__((noinline)) static value compute(int operation, value a, value b) {
    value r = {0};
    uint32_t low = (uint32_t)a.u, count = (uint32_t)b.u;
    /* clang-format off */
    switch (operation) {
    case '*': r.d = a.d * b.d; break;
    case '+': r.d = a.d + b.d; break;
    case '-': r.d = a.d - b.d; break;
    case '/': r.d = a.d / b.d; break;
    case ':': r.f = a.f / b.f; break;
    case '<': r.u = (a.d < b.d) | (a.d <= b.d) << 1 | (a.d == b.d) << 2 | (a.d > b.d) << 3; break;
    case 'w': r.d = (double)a.f; break;
    case 'n': r.f = (float)a.d; break;
    case 'd': r.d = (double)a.i; break;
    case 'f': r.f = (float)a.i; break;
    case 'i': r.i = (int64_t)a.d; break;
    case 'q': r.i = a.i / b.i; break;
    case 'r': r.u = a.u % b.u; break;
    case 'h': r.i = (int64_t)(int32_t)a.i * (int32_t)b.i; break;
    case 'u': r.u = (uint64_t)low * count; break;
    case 'N': r.u = nested(low, count, (uint32_t)(a.u >> 32)); break;
    case 'm': case 's': r.u = move_bytes(operation, a); break;
    case '.': r.d = dot(); break;
    case 'W': weights[count] = a.d; break;
    case 'V': values[count] = a.d; break;
    case 'L':
        __asm__ volatile("loop %1, 1f\n addi %0, %0, -1\n muluh %0, %0, %0\n1:" : "+r"(low) : "r"(count));
        r.u = low;
        break;
    }
    /* clang-format on */
    return r;
}

static value read_value(void) {
    value read;
    for (int i = 0; i < 8; i++) {
        int byte;
        while ((byte = platform_read()) < 0) {
        }
        read.bytes[i] = (uint8_t)byte;
    }
    return read;
}

static void write_value(value written) {
    for (int i = 0; i < 8; i++)
        platform_write(written.bytes[i]);
}

void serve(void) {
    meter_calibrate();
    for (;;) {
        value operation = read_value(), a = read_value(), b = read_value();
        if (!operation.u) {
            platform_flush();
            continue;
        }
        meter_start();
        value result = compute((int)operation.u, a, b);
        value cost = {meter_stop()};
        write_value(result);
        write_value(cost);
    }
}
